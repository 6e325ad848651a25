/* A flag that is already set is read just once, as a result would be. What tells the two apart is the code: a poll
 * compares an integer and branches on it, with nothing but moves between. */
#include "../host.h"

#include <stdio.h>
#include <string.h>

enum { RBP = 5, RSP = 4, AND = 4, XOR = 6, COMPARE = 7, LONGEST_LINE = 512 };

static enum instruction of_two_bytes(uint8_t opcode)
{
    switch (opcode) {
    case 0x80 ... 0x8f: return BRANCH;
    case 0x1e ... 0x1f: /* endbr, nop */
    case 0x90 ... 0x9f: /* setcc */
    case 0xb6 ... 0xb7: /* movzx */
    case 0xbe ... 0xbf: return MOVE_OR_COMPARISON;
    default: return OTHER;
    }
}

enum instruction instruction_at(word address)
{
    const uint8_t *code = (const uint8_t *)address;
    while (*code == 0x66 || *code == 0x2e || (*code & 0xf0) == 0x40) /* prefixes of size, padding and registers */
        code++;
    switch (*code) {
    case 0x0f: return of_two_bytes(code[1]);
    case 0xf0: case 0x86 ... 0x87: return ATOMIC; /* lock, xchg */
    case 0x70 ... 0x7f: return BRANCH;
    case 0x80: case 0x81: case 0x83: {
        int operation = code[1] >> 3 & 7;
        return operation == COMPARE || operation == AND || operation == XOR ? MOVE_OR_COMPARISON : OTHER;
    }
    case 0xf6 ... 0xf7: return code[1] >> 3 & 7 ? OTHER : MOVE_OR_COMPARISON; /* test */
    case 0x88 ... 0x89: /* only to a register or the stack, as unoptimised code does */
        return code[1] >> 6 == 3 || (code[1] & 7) == RBP || (code[1] & 7) == RSP ? MOVE_OR_COMPARISON : OTHER;
    case 0x24 ... 0x25: case 0x30 ... 0x35: case 0x38 ... 0x3d: case 0x84 ... 0x85: case 0xa8 ... 0xa9:
    case 0x63: case 0x8a ... 0x8b: case 0x90: case 0x98: case 0xb0 ... 0xbf:
    case 0x58 ... 0x5f: case 0xc3: case 0xc9: case 0xe9: case 0xeb: /* pop, ret, leave, jmp */
        return MOVE_OR_COMPARISON;
    default: return OTHER;
    }
}

/* There the branch is far from the read, so the source line is asked. An `if` with < or > weighs a result. */
bool is_python_test(const void *frame)
{
    struct python_frame innermost = next_python_frame(&frame);
    FILE *source = innermost.file ? fopen(innermost.file, "re") : NULL;
    char text[LONGEST_LINE] = "";
    for (int line = 1; source && fgets(text, sizeof text, source) && line < innermost.line;)
        line += strchr(text, '\n') != NULL;
    if (source)
        fclose(source);
    const char *statement = text + strspn(text, " \t");
    return strncmp(statement, "while ", 6) == 0 || (strncmp(statement, "if ", 3) == 0 && !strpbrk(statement, "<>"));
}
