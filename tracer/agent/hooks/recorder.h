// The preloaded library's functions, for the hooks in C++. ../native/blocks.c, stacks.c and frameworks.c have them.
#pragma once
#include <cstddef>
#include <cstdint>
#include <exception>
#include <string>

enum BlockAction { TAKE, DROP, DESCRIBE };

extern "C" {
void hipscope_declare_from_python(int action, uintptr_t address, size_t size, const void *stream, const char *allocator,
                                  const char *text);
bool hipscope_is_fresh(uintptr_t address);
bool hipscope_is_recording();
void hipscope_set_operator(const char *name, const char *operands);
void hipscope_set_backward(const char *name, uint32_t forward_stack);
uint32_t hipscope_python_stack();
}

// What a hook's `start` returns: why it could not, or null.
template <typename Start> const char *refusal_of(Start start)
{
    static std::string refusal;
    try {
        return start(), nullptr;
    } catch (const std::exception &error) {
        return (refusal = error.what()).c_str();
    }
}
