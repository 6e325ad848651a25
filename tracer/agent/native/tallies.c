/* The digest and the statistics of some bytes. The loops are written for a compiler to vectorise. */
#include "values.h"

#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define PRAGMA(text) _Pragma(#text)
enum { PART_WORDS = PART_BYTES / sizeof(word), RUN_BYTES = 8 * PART_BYTES, QUIET_FLOATS = 0x1f80 };

/* ---- The digest. It is no defence against an adversary, and equal on every machine. ---- */

static word keys[PART_WORDS];

__attribute__((constructor)) static void prepare(void)
{
    for (word i = 0; i < PART_WORDS; i++)
        keys[i] = mixed(mixed(i, 0x243f6a8885a308d3ul), 0x13198a2e03707344ul);
}

INLINE word part_digest(const uint8_t *part)
{
    word products = 0, sum = 0;
    PRAGMA(omp simd reduction(+ : products, sum))
    for (int i = 0; i < PART_WORDS; i++) {
        word piece;
        memcpy(&piece, part + i * sizeof piece, sizeof piece);
        sum += piece ^= keys[i];
        products += (piece & UINT32_MAX) * (piece >> 32);
    }
    return mixed(products, sum << 32 | sum >> 32);
}

INLINE void add_digests(struct tally *tally, const uint8_t *data, size_t size)
{
    for (size_t at = 0; at < size; at += PART_BYTES) {
        uint8_t padded[PART_BYTES];
        const uint8_t *part = data + at;
        if (size - at < PART_BYTES)
            part = memcpy(memset(padded, 0, sizeof padded), part, size - at);
        word own = part_digest(part);
        tally->digest = mixed(tally->digest + 1, own);
        if (tally->parts)
            tally->parts[tally->part_count++] = own;
    }
}

/* ---- Statistics, on the bits. Without its sign, an element sorts as an integer does. ---- */

static const struct format {
    int size_bytes, mantissa_bits, bias;
    long largest, infinity; /* the bits of each. Without infinities, `infinity` is `largest` */
    bool is_fnuz;           /* its only NaN has the bits of a negative zero */
} formats[] = {
    [F64] = {8, 52, 1023, (0x7ffl << 52) - 1, 0x7ffl << 52, false},
    [F32] = {4, 23, 127, 0x7f7fffff, 0x7f800000, false},
    [F16] = {2, 10, 15, 0x7bff, 0x7c00, false},
    [BF16] = {2, 7, 127, 0x7f7f, 0x7f80, false},
    [F8] = {1, 3, 7, 0x7e, 0x7e, false},
    [BF8] = {1, 2, 15, 0x7b, 0x7c, false},
    [F8_FNUZ] = {1, 3, 8, 0x7f, 0x7f, true},
    [BF8_FNUZ] = {1, 2, 16, 0x7f, 0x7f, true},
};

/* Of a format that is no wider than a float. A subnormal is lent a leading 1. */
INLINE float narrow_value(struct format format, uint32_t magnitude)
{
    union { uint32_t bits; float value; } own = {magnitude << (23 - format.mantissa_bits)}, lent;
    if (format.size_bytes > 1 && format.bias == 127)
        return own.value;
    uint32_t if_subnormal = -(uint32_t)(own.bits < 1 << 23);
    lent.bits = if_subnormal & (128 - format.bias) << 23;
    own.bits += ((127 - format.bias) << 23) + (if_subnormal & 1 << 23);
    return own.value - lent.value;
}

INLINE double value(struct format format, long magnitude)
{
    union { long bits; double value; } wide = {magnitude};
    return format.size_bytes == 8 ? wide.value : narrow_value(format, magnitude);
}

INLINE void add_finite(struct tally *tally, double least, double greatest, word count)
{
    tally->minimum = tally->finite && tally->minimum < least ? tally->minimum : least;
    tally->maximum = tally->finite && tally->maximum > greatest ? tally->maximum : greatest;
    tally->finite += count;
}

static void add_one_by_one(struct tally *tally, struct format format, const uint8_t *data, size_t size)
{
    const word sign = 1ul << (8 * format.size_bytes - 1);
    for (size_t at = 0; at + format.size_bytes <= size; at += format.size_bytes) {
        const void *element = data + at;
        word bits = format.size_bytes == 8   ? *(const word *)element
                    : format.size_bytes == 4 ? *(const uint32_t *)element
                    : format.size_bytes == 2 ? *(const uint16_t *)element
                                             : data[at];
        long magnitude = bits & ~sign;
        if (format.is_fnuz ? bits == sign : magnitude > format.infinity)
            tally->first_nan_byte = tally->nans++ ? tally->first_nan_byte : tally->size_bytes + at;
        else if (magnitude > format.largest)
            tally->infinities++;
        else {
            double own = value(format, magnitude) * (bits & sign ? -1 : 1);
            add_finite(tally, own, own, 1);
            tally->zeros += !magnitude;
            tally->squares += own * own;
        }
    }
}

/* Adds nothing, and is false, unless all are finite. A key is the magnitude, or its complement if there is a sign. */
#define ADD_IF_FINITE(name, Element, Lane, ONES, Sum, value_of) \
    INLINE bool name(struct tally *tally, const struct format format, const uint8_t *data, size_t size) \
    { \
        const int count = size / sizeof(Element); \
        Lane least = ONES, greatest = ~ONES, zeros = 0; \
        Sum squares = 0; \
        PRAGMA(omp simd reduction(min : least) reduction(max : greatest) reduction(+ : zeros, squares)) \
        for (int i = 0; i < count; i++) { \
            Lane bits = ((const Element *)data)[i], magnitude = bits & ONES; \
            Lane key = magnitude ^ bits >> (8 * sizeof(Lane) - 1); \
            least = key < least ? key : least; \
            greatest = key > greatest ? key : greatest; \
            zeros += magnitude == 0; \
            Sum own = value_of(format, magnitude); \
            squares += own * own; \
        } \
        if (!count || greatest > format.largest || ~least > format.largest) \
            return false; \
        add_finite(tally, least < 0 ? -value(format, ~least) : value(format, least), \
                   greatest < 0 ? -value(format, ~greatest) : value(format, greatest), count); \
        tally->zeros += zeros; \
        tally->squares += squares; \
        return true; \
    }
ADD_IF_FINITE(add_doubles, int64_t, int64_t, INT64_MAX, double, value)
ADD_IF_FINITE(add_floats, int32_t, int32_t, INT32_MAX, double, narrow_value)
ADD_IF_FINITE(add_bfloats, int16_t, int16_t, INT16_MAX, double, narrow_value)
ADD_IF_FINITE(add_halves, int16_t, int16_t, INT16_MAX, float, narrow_value)
ADD_IF_FINITE(add_bytes, int8_t, int16_t, INT8_MAX, float, narrow_value)

INLINE bool add_if_finite(struct tally *tally, enum element element, const uint8_t *data, size_t size)
{
    struct format byte = formats[element];
    byte.size_bytes = 1; /* as it is, where it is used. The compiler would not know */
    switch (element) {
    case OPAQUE: return true;
    case F64: return add_doubles(tally, formats[F64], data, size);
    case F32: return add_floats(tally, formats[F32], data, size);
    case F16: return add_halves(tally, formats[F16], data, size);
    case BF16: return add_bfloats(tally, formats[BF16], data, size);
    default: return !(byte.is_fnuz && memchr(data, 0x80, size)) && add_bytes(tally, byte, data, size);
    }
}

#define ADD_RUN(name, is_added, ...) \
    __VA_ARGS__ static void name(struct tally *tally, enum element element, const uint8_t *data, size_t size) \
    { \
        add_digests(tally, data, size); \
        if (!(is_added)) \
            add_one_by_one(tally, formats[element], data, size); \
    }
ADD_RUN(add_by_avx512, add_if_finite(tally, element, data, size), __attribute__((target("avx512bw,avx512dq,avx512vl"))))
ADD_RUN(add_by_avx2, add_if_finite(tally, element, data, size), __attribute__((target("avx2"))))
ADD_RUN(add_plainly, element == OPAQUE)

/* A run stays in the cache between its passes. Whoever hunts a NaN may have switched floating-point traps on. */
void add_to_tally(struct tally *tally, enum element element, const uint8_t *data, size_t size)
{
    __auto_type add_run = __builtin_cpu_supports("avx512bw") ? add_by_avx512
                          : __builtin_cpu_supports("avx2")   ? add_by_avx2
                                                             : add_plainly;
    unsigned programs_mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(QUIET_FLOATS);
    for (size_t at = 0, run; at < size; at += run, tally->size_bytes += run)
        add_run(tally, element, data + at, run = size - at < RUN_BYTES ? size - at : RUN_BYTES);
    __builtin_ia32_ldmxcsr(programs_mode);
}

/* The library does not link libm. */
double norm_of(const struct tally *tally)
{
    double norm;
    __asm__("sqrtsd %1, %0" : "=x"(norm) : "x"(tally->squares));
    return norm;
}
