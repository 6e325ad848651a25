// Puts PyTorch's operator, with its tensors' shapes and types, on the stack of each call that is made inside it.
#include <ATen/core/TensorBase.h>
#include <ATen/core/ivalue.h>
#include <ATen/core/operator_name.h>
#include <ATen/record_function.h>
#include <atomic>
#include "recorder.h"

namespace {

constexpr size_t MOST_OPERAND_BYTES = 200, FORWARD_SLOTS = 1 << 18;

struct Backward {
    const char *node = nullptr;
    uint32_t forward_stack = 0;
};
struct Scope : at::ObserverContext {
    Backward outer;
};

thread_local const at::RecordFunction *outermost; // the operator that the program called. Those inside it are detail
thread_local std::string operands;
thread_local Backward backward;

// By the sequence number that autograd gives a node: that number and its thread, above the stack of its operator.
std::atomic<uint64_t> forwards[FORWARD_SLOTS];

uint64_t tag(uint64_t thread, uint64_t sequence) { return (thread << 24 ^ sequence / FORWARD_SLOTS) << 32; }
std::atomic<uint64_t> &slot(uint64_t thread, uint64_t sequence)
{
    return forwards[(sequence + thread * 40503) % FORWARD_SLOTS];
}

// As Python spells it.
std::string type_name(c10::ScalarType type)
{
    static const char *const first_types[] = {"uint8",   "int8",    "int16",     "int32",     "int64",     "float16",
                                              "float32", "float64", "complex32", "complex64", "complex128"};
    if (size_t(type) < std::size(first_types))
        return first_types[size_t(type)];
    std::string name = c10::toString(type);
    for (char &letter : name)
        letter = std::tolower(letter);
    return name;
}

bool is_plain(const at::TensorBase &tensor)
{
    return tensor.defined() && !tensor.is_nested() && !tensor.is_meta() &&
           !tensor.key_set().has(c10::DispatchKey::Python) &&
           !tensor.key_set().has(c10::DispatchKey::Functionalize) &&
           !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
}

void describe(std::string &text, const at::TensorBase &tensor)
{
    text.append(text.empty() ? "" : ", ").append(type_name(tensor.scalar_type())) += '[';
    for (int64_t size : tensor.sizes())
        text.append(text.back() == '[' ? "" : ", ").append(std::to_string(size));
    text += ']';
}

template <typename Values, typename Visit> void each_tensor(const Values &values, Visit visit)
{
    for (const c10::IValue &value : values)
        if (value.isTensor() && is_plain(value.toTensor()))
            visit(value.toTensor());
        else if (value.isTensorList())
            each_tensor(value.toListRef(), visit);
}

void enter_operator(const at::RecordFunction &call)
{
    outermost = &call;
    operands.clear();
    each_tensor(call.inputs(), [](const at::TensorBase &tensor) {
        if (operands.size() < MOST_OPERAND_BYTES)
            describe(operands, tensor);
        else if (operands.back() == ']')
            operands += ", ...";
    });
    hipscope_set_operator(call.name(), operands.c_str());
}

std::unique_ptr<at::ObserverContext> enter_backward(const at::RecordFunction &node)
{
    auto scope = std::make_unique<Scope>();
    uint64_t known = slot(node.forwardThreadId(), node.seqNr());
    bool is_its_own = node.seqNr() >= 0 && known >> 32 << 32 == tag(node.forwardThreadId(), node.seqNr());
    scope->outer = std::exchange(backward, {node.name(), is_its_own ? uint32_t(known) : 0});
    hipscope_set_backward(backward.node, backward.forward_stack);
    return scope;
}

std::unique_ptr<at::ObserverContext> enter(const at::RecordFunction &call)
{
    if (!hipscope_is_recording())
        return nullptr;
    if (call.scope() == at::RecordScope::BACKWARD_FUNCTION)
        return enter_backward(call);
    if (uint64_t thread = at::RecordFunction::currentThreadId(); call.seqNr() >= 0 && !call.forwardThreadId())
        slot(thread, call.seqNr()) = tag(thread, call.seqNr()) | hipscope_python_stack();
    if (!outermost && call.operator_name())
        enter_operator(call);
    return nullptr;
}

// The block of a result that the operator has just made.
void describe_block(const at::TensorBase &tensor)
{
    if (!tensor.is_cuda() || !tensor.has_storage())
        return;
    auto address = reinterpret_cast<uintptr_t>(tensor.storage().data());
    if (std::string text; hipscope_is_fresh(address)) {
        describe(text, tensor);
        hipscope_declare_from_python(DESCRIBE, address, 0, nullptr, nullptr, text.c_str());
    }
}

void leave(const at::RecordFunction &call, at::ObserverContext *scope)
{
    if (scope) {
        backward = static_cast<Scope *>(scope)->outer;
        return hipscope_set_backward(backward.node, backward.forward_stack);
    }
    if (&call == outermost) {
        outermost = nullptr;
        hipscope_set_operator(nullptr, nullptr);
    }
    each_tensor(call.outputs(), describe_block);
}

} // namespace

extern "C" const char *start()
{
    return refusal_of([] {
        at::RecordFunctionCallback callback(enter, leave);
        at::addGlobalCallback(callback.needsInputs(true).needsOutputs(true).scopes(
            {at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION}));
    });
}
