// Two modules, compiled at run time, whose kernels have one name and different arguments.
#include <hip/hiprtc.h>

#include "common.h"

static hipFunction_t compiled(const char* source) {
    hiprtcProgram program;
    size_t size;
    CHECK(hiprtcCreateProgram(&program, source, "step.cpp", 0, nullptr, nullptr));
    CHECK(hiprtcCompileProgram(program, 0, nullptr));
    CHECK(hiprtcGetCodeSize(program, &size));
    std::vector<char> code(size);
    CHECK(hiprtcGetCode(program, code.data()));
    hipModule_t module;
    hipFunction_t function;
    CHECK(hipModuleLoadData(&module, code.data()));
    CHECK(hipModuleGetFunction(&function, module, "step"));
    return function;
}

int main() {
    hipFunction_t first = compiled("extern \"C\" __global__ void step(float* a) { a[0] = 1; }");
    hipFunction_t second = compiled("extern \"C\" __global__ void step(int n, float* a) { a[n] = 2; }");
    float* buffer = device_array<float>(64);
    int index = 7;
    void* one[] = {&buffer};
    void* two[] = {&index, &buffer};
    for (int round = 0; round < 2; round++) {
        CHECK(hipModuleLaunchKernel(first, 1, 1, 1, 64, 1, 1, 0, nullptr, one, nullptr));
        CHECK(hipModuleLaunchKernel(second, 1, 1, 1, 64, 1, 1, 0, nullptr, two, nullptr));
    }
    CHECK(hipDeviceSynchronize());
}
