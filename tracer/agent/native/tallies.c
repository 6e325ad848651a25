/* The digest and the statistics of some bytes. They are vectorised, to keep up with a download. */
#include "values.h"

#include <immintrin.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define AVX2 __attribute__((target("avx2,fma,f16c")))
#define AVX512 __attribute__((target("avx512bw,avx512dq,avx512vl")))
#define PRAGMA(text) _Pragma(#text)
enum { PART_WORDS = PART_BYTES / sizeof(word), RUN_BYTES = 16 * PART_BYTES, QUIET_FLOATS = 0x1f80 };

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

/* A subnormal of f16 or fp8 is lent a leading 1. */
INLINE double value(struct format format, long magnitude)
{
    union { long bits; double value; } wide = {magnitude};
    union { uint32_t bits; float value; } own = {(uint32_t)magnitude << (23 - format.mantissa_bits % 52)}, lent;
    if (format.bias >= 127)
        return format.size_bytes == 8 ? wide.value : own.value;
    uint32_t if_subnormal = -(uint32_t)(own.bits < 1 << 23);
    lent.bits = if_subnormal & (128 - format.bias) << 23;
    own.bits += ((127 - format.bias) << 23) + (if_subnormal & 1 << 23);
    return own.value - lent.value;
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

/* ---- The same by vectors. Each function adds nothing, and is false, if the run must be taken one by one. ---- */

/* A key is the magnitude, or its complement if there is a sign. */
struct keys { long least, greatest; word zeros; };

#define KEYS(name, Lane, ONES) \
    INLINE struct keys name(const struct format format, const Lane *data, int count, double *squares) \
    { \
        Lane least = ONES, greatest = ~ONES, zeros = 0; \
        double sum = 0; \
        PRAGMA(omp simd reduction(min : least) reduction(max : greatest) reduction(+ : zeros, sum)) \
        for (int i = 0; i < count; i++) { \
            Lane magnitude = data[i] & ONES, key = magnitude ^ data[i] >> (8 * sizeof(Lane) - 1); \
            least = key < least ? key : least; \
            greatest = key > greatest ? key : greatest; \
            zeros += magnitude == 0; \
            if (sizeof(Lane) > 2) \
                sum += value(format, magnitude) * value(format, magnitude); \
        } \
        *squares += sum; \
        return (struct keys){least, greatest, zeros}; \
    }
KEYS(keys_of_8, int64_t, INT64_MAX)
KEYS(keys_of_4, int32_t, INT32_MAX)
KEYS(keys_of_2, int16_t, INT16_MAX)
KEYS(keys_of_1, int8_t, INT8_MAX)

INLINE long widest(struct keys keys) { return keys.greatest > ~keys.least ? keys.greatest : ~keys.least; }
INLINE double of_key(struct format format, long key) { return key < 0 ? -value(format, ~key) : value(format, key); }

static bool add_keyed(struct tally *tally, struct format format, size_t size, struct keys keys, double squares)
{
    if (tally->nans && (keys.least > format.infinity || ~keys.greatest > format.infinity))
        return tally->nans += size / format.size_bytes, true;
    if (widest(keys) > format.largest)
        return false;
    add_finite(tally, of_key(format, keys.least), of_key(format, keys.greatest), size / format.size_bytes);
    tally->zeros += keys.zeros;
    tally->squares += squares;
    return true;
}

INLINE bool add_wide(struct tally *tally, enum element element, const void *data, size_t size)
{
    double squares = 0;
    struct keys keys = element == F64 ? keys_of_8(formats[F64], data, size / 8, &squares)
                                      : keys_of_4(formats[F32], data, size / 4, &squares);
    return add_keyed(tally, formats[element], size, keys, squares);
}

/* The extremes of all are among each lane's, as signed and as unsigned integers. Squares are summed as floats, fp8's
 * by way of f16. A run that would leave either's range is not taken. */
#define ADD_NARROW(name, TARGET, BITS, LANE, lower, upper) \
    TARGET static bool name(struct tally *tally, enum element element, const uint8_t *data, size_t size) \
    { \
        typedef __m##BITS##i Vector; \
        const struct format format = formats[element]; \
        const Vector *vectors = (const Vector *)data, one = _mm##BITS##_set1_epi##LANE(1), none = {0}; \
        const Vector low_bytes = _mm##BITS##_set1_epi16(0xff), high_halves = _mm##BITS##_set1_epi32(0xffff0000); \
        const __m128i to_half = _mm_cvtsi32_si128(10 - format.mantissa_bits); \
        Vector first = _mm##BITS##_loadu_si##BITS(vectors), ends[] = {first, first, first, first}, others = none; \
        __m##BITS sums[4] = {{0}}, parts[4]; \
        for (size_t i = 0; i < size / sizeof first; i++) { \
            Vector bits = _mm##BITS##_loadu_si##BITS(vectors + i); \
            Vector magnitudes = bits & _mm##BITS##_set1_epi##LANE(INT##LANE##_MAX), halves = magnitudes; \
            ends[0] = _mm##BITS##_min_epi##LANE(ends[0], bits), ends[1] = _mm##BITS##_max_epi##LANE(ends[1], bits); \
            ends[2] = _mm##BITS##_min_epu##LANE(ends[2], bits), ends[3] = _mm##BITS##_max_epu##LANE(ends[3], bits); \
            others += _mm##BITS##_sad_epu8(_mm##BITS##_min_epu##LANE(magnitudes, one), none); \
            if (LANE == 8) { \
                halves = _mm##BITS##_sll_epi16(magnitudes & low_bytes, to_half); \
                parts[2] = _mm##BITS##_cvtph_ps(lower(halves)), parts[3] = _mm##BITS##_cvtph_ps(upper(halves, 1)); \
                sums[2] += parts[2] * parts[2], sums[3] += parts[3] * parts[3]; \
                halves = _mm##BITS##_sll_epi16(_mm##BITS##_srli_epi16(magnitudes, 8), to_half); \
            } \
            if (LANE == 16 && element == BF16) \
                parts[0] = (__m##BITS)(halves & high_halves), \
                parts[1] = (__m##BITS)_mm##BITS##_slli_epi32(halves, 16); \
            else \
                parts[0] = _mm##BITS##_cvtph_ps(lower(halves)), parts[1] = _mm##BITS##_cvtph_ps(upper(halves, 1)); \
            sums[0] += parts[0] * parts[0], sums[1] += parts[1] * parts[1]; \
        } \
        Vector kept[] = {ends[0], ends[1], ends[2], ends[3], others, (Vector)(sums[0] + sums[1] + sums[2] + sums[3])}; \
        return add_lanes(tally, element, size, (const uint8_t *)kept, sizeof first); \
    }

INLINE bool add_lanes(struct tally *tally, enum element element, size_t size, const uint8_t *lanes, const int width)
{
    const struct format format = formats[element];
    double squares = 0, scale = element == BF16 ? 1 : 32768.0 / (1 << format.bias);
    struct keys keys = format.size_bytes == 2 ? keys_of_2(format, (const void *)lanes, 2 * width, &squares)
                                              : keys_of_1(format, (const void *)lanes, 4 * width, &squares);
    keys.zeros = size / format.size_bytes;
    for (int i = 0; i < width / 8; i++)
        keys.zeros -= ((const word *)(lanes + 4 * width))[i];
    for (int i = 0; i < width / 4; i++) {
        float sum;
        memcpy(&sum, lanes + 5 * width + 4 * i, sizeof sum);
        squares += sum;
    }
    double most = widest(keys) > format.largest ? 0 : value(format, widest(keys));
    if ((most && most < 1e-15) || most > (element == BF16 ? 1e15 : 65504 * scale))
        return false;
    return add_keyed(tally, format, size, keys, squares * scale * scale);
}

ADD_NARROW(add_bytes_256, AVX2, 256, 8, _mm256_castsi256_si128, _mm256_extracti128_si256)
ADD_NARROW(add_halves_256, AVX2, 256, 16, _mm256_castsi256_si128, _mm256_extracti128_si256)
ADD_NARROW(add_bytes_512, AVX512, 512, 8, _mm512_castsi512_si256, _mm512_extracti64x4_epi64)
ADD_NARROW(add_halves_512, AVX512, 512, 16, _mm512_castsi512_si256, _mm512_extracti64x4_epi64)

#define ADD_BY_VECTORS(name, TARGET, BITS) \
    TARGET static bool name(struct tally *tally, enum element element, const uint8_t *data, size_t size) \
    { \
        add_digests(tally, data, size); \
        if (element <= F32) \
            return element == OPAQUE || add_wide(tally, element, data, size); \
        if (size % (BITS / 8) || (formats[element].is_fnuz && memchr(data, 0x80, size))) \
            return false; \
        return (element <= BF16 ? add_halves_##BITS : add_bytes_##BITS)(tally, element, data, size); \
    }
ADD_BY_VECTORS(add_by_avx2, AVX2, 256)
ADD_BY_VECTORS(add_by_avx512, AVX512, 512)

static bool add_plainly(struct tally *tally, enum element element, const uint8_t *data, size_t size)
{
    add_digests(tally, data, size);
    return element == OPAQUE;
}

/* A run stays in the cache between its passes. Whoever hunts a NaN may have switched floating-point traps on. */
void add_to_tally(struct tally *tally, enum element element, const uint8_t *data, size_t size)
{
    __auto_type add_run = __builtin_cpu_supports("avx512bw") ? add_by_avx512
                          : __builtin_cpu_supports("avx2")   ? add_by_avx2
                                                             : add_plainly;
    unsigned programs_mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(QUIET_FLOATS);
    for (size_t at = 0, run; at < size; at += run, tally->size_bytes += run)
        if (!add_run(tally, element, data + at, run = size - at < RUN_BYTES ? size - at : RUN_BYTES))
            add_one_by_one(tally, formats[element], data + at, run);
    __builtin_ia32_ldmxcsr(programs_mode);
}

/* The library does not link libm. */
double norm_of(const struct tally *tally)
{
    double norm;
    __asm__("sqrtsd %1, %0" : "=x"(norm) : "x"(tally->squares));
    return norm;
}
