// training MODE [STEPS]: fits a softmax by gradient descent, and prints each step's loss. For `nullgpu kernels`.
//   ok           as it should be
//   overflow     exp() without the row's greatest value taken off: an infinity, and then a NaN
//   graph        the same, with each step as a graph's replay
//   bad-input    the inputs are uploaded with a NaN among them
//   short-grid   the grid of `normalise` is rounded down
//   poisoned     correct, and its outputs are first filled with NaN
//   masked       correct, and a logit of each row is minus infinity
// On the CPU, TRAINING_ERROR=0.01 makes `normalise` wrong by 1%, as a miscompiled kernel might be.
#include <cmath>

#include "common.h"

constexpr int ROWS = 100, CLASSES = 10, N = ROWS * CLASSES, BLOCK = 256;

__global__ void forward(const float* x, const float* weights, float* logits, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) logits[i] = x[i] * weights[i % CLASSES];
}

__global__ void mask(float* logits, int rows) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows) logits[row * CLASSES + CLASSES - 1] = -INFINITY;
}

__global__ void exponentiate(const float* logits, float* powers, float* sums, int rows, bool is_shifted) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float shift = 0, sum = 0;
    for (int i = row * CLASSES; i < (row + 1) * CLASSES; i++) shift = fmaxf(shift, logits[i]);
    for (int i = row * CLASSES; i < (row + 1) * CLASSES; i++) sum += powers[i] = expf(logits[i] - shift * is_shifted);
    sums[row] = sum;
}

#ifndef __HIP__
static const float ERROR = 1 + std::atof(std::getenv("TRAINING_ERROR") ?: "0");
#else
constexpr float ERROR = 1;
#endif

__global__ void normalise(const float* powers, const float* sums, float* shares, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) shares[i] = powers[i] / (sums[i / CLASSES] * ERROR);
}

// The right class is the first.
__global__ void update(const float* x, const float* shares, float* weights, int rows) {
    int column = threadIdx.x;
    float slope = 0;
    for (int i = column; i < rows * CLASSES; i += CLASSES) slope += (shares[i] - (column == 0)) * x[i];
    weights[column] -= slope / rows;
}

__global__ void mean_loss(const float* shares, float* loss, int rows) {
    float sum = 0;
    for (int row = 0; row < rows; row++) sum += 1 - shares[row * CLASSES];
    *loss = sum / rows;
}

int main(int count, char** words) {
    Arguments arguments{count, words};
    auto mode = arguments.choice(1, {"ok", "overflow", "graph", "bad-input", "short-grid", "poisoned", "masked"});
    std::vector<float> inputs(N);
    for (int i = 0; i < N; i++) inputs[i] = 1 + i % 7 / 4.f;
    inputs[420] = 60;
    if (mode == "bad-input") inputs[333] = NAN;

    float *x = device_array<float>(N), *weights = device_array<float>(CLASSES), *logits = device_array<float>(N);
    float *powers = device_array<float>(N), *sums = device_array<float>(ROWS), *shares = device_array<float>(N);
    float* loss = device_array<float>(1);
    hipStream_t stream = new_stream(hipStreamDefault);
    CHECK(hipMemcpy(x, inputs.data(), N * sizeof(float), hipMemcpyHostToDevice));
    CHECK(hipMemset(weights, 0, CLASSES * sizeof(float)));
    if (mode == "poisoned") CHECK(hipMemset(shares, 0xff, N * sizeof(float)));

    int groups = (N + BLOCK - 1) / BLOCK;
    bool is_shifted = mode != "overflow" && mode != "graph";
    auto step = [&] {
        forward<<<groups, BLOCK, 0, stream>>>(x, weights, logits, N);
        if (mode == "masked") mask<<<1, BLOCK, 0, stream>>>(logits, ROWS);
        exponentiate<<<1, BLOCK, 0, stream>>>(logits, powers, sums, ROWS, is_shifted);
        normalise<<<mode == "short-grid" ? N / BLOCK : groups, BLOCK, 0, stream>>>(powers, sums, shares, N);
        update<<<1, CLASSES, 0, stream>>>(x, shares, weights, ROWS);
        mean_loss<<<1, 1, 0, stream>>>(shares, loss, ROWS);
    };
    hipGraphExec_t replay = nullptr;
    if (mode == "graph") {
        hipGraph_t graph;
        CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
        step();
        CHECK(hipStreamEndCapture(stream, &graph));
        CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    }
    for (long number = 1; number <= arguments.number(2, 3); number++) {
        if (replay) CHECK(hipGraphLaunch(replay, stream));
        else step();
        float value;
        CHECK(hipMemcpy(&value, loss, sizeof value, hipMemcpyDeviceToHost));
        std::printf("step %ld: loss %.4f\n", number, value);
    }
}
