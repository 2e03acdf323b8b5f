/* What an encoder does between its matrix products. Each token's row is finished while it is in the nearest
 * cache, and no row affects another. The loops are plain, for the compiler to vectorise. */
#include <math.h>
#include <string.h>

#include "binding.h"

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) /* whose clones do not link */
#define CLONED __attribute__((target_clones("avx512f", "avx2", "default"))) /* the loader picks one */
#else
#define CLONED
#endif
#define INLINE static inline __attribute__((always_inline))

enum { ROTATED = 128 }; /* the most channels that are mixed together */

/* In size, and never 0. Sizes are in the order of their bits, whose maximum every compiler vectorises. */
INLINE float largest_of(const float *row, size_t width) {
    union { float size; int32_t bits; } largest = {1e-20f}, one;
    for (size_t i = 0; i < width; i++) {
        one.size = fabsf(row[i]);
        largest.bits = one.bits > largest.bits ? one.bits : largest.bits;
    }
    return largest.size;
}

/* A few channels are far larger than the rest, and would leave those few bits. A Walsh-Hadamard transform
 * spreads them out first, as in QuaRot. Weights get it too, so the products stay the same.
 * `row` is overwritten. Returns the size of a step. */
INLINE float round_row(float *row, size_t width, uint8_t *restrict bytes) {
    _Alignas(64) float spare[width];
    float *from = row, *to = spare;
    size_t mixed = 1;
    for (; mixed < ROTATED && width % (2 * mixed) == 0; mixed *= 2) {
#pragma omp simd
        for (size_t i = 0; i < width / 2; i++) {
            float even = from[2 * i], odd = from[2 * i + 1];
            to[i] = even + odd;
            to[width / 2 + i] = even - odd;
        }
        float *read = from;
        from = to;
        to = read;
    }
    float largest = largest_of(from, width);
    for (size_t i = 0; i < width; i++) bytes[i] = (uint8_t)(int)(from[i] * (127 / largest) + 128.5f);
    return largest / 127 / sqrtf((float)mixed);
}

INLINE float output(const struct hive_linear *layer, const int32_t *sums, float step, size_t i) {
    return (float)sums[i] * step * layer->steps[i] + layer->bias[i];
}

/* x times the normal distribution's function, which is Abramowitz and Stegun's 26.2.19. */
INLINE float gelu(float x) {
    float a = fabsf(x), p = (5.383e-6f * a + 4.88906e-5f) * a + 3.80036e-5f;
    p = (((p * a + 3.2776263e-3f) * a + 2.11410061e-2f) * a + 4.9867347e-2f) * a + 1;
    for (int squared = 0; squared < 4; squared++) p *= p;
    return (x + a - a / p) / 2;
}

CLONED void hive_round(const float *x, size_t rows, size_t width, uint8_t *bytes, float *steps) {
    _Alignas(64) float row[width];
    for (size_t n = 0; n < rows; n++) {
        memcpy(row, x + n * width, sizeof row);
        steps[n] = round_row(row, width, bytes + n * width);
    }
}

CLONED void hive_norm(float *x, size_t rows, size_t width, const float *gain, const float *bias,
                      float epsilon) {
    for (size_t n = 0; n < rows; n++, x += width) {
        float sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t i = 0; i < width; i++) sum += x[i];
        float mean = sum / (float)width;
#pragma omp simd reduction(+ : squares)
        for (size_t i = 0; i < width; i++) squares += (x[i] - mean) * (x[i] - mean);
        float scale = 1 / sqrtf(squares / (float)width + epsilon);
#pragma omp simd
        for (size_t i = 0; i < width; i++) x[i] = (x[i] - mean) * scale * gain[i] + bias[i];
    }
}

CLONED void hive_add(const struct hive_linear *layer, const int32_t *sums, const float *steps, size_t rows,
                     float *x) {
    size_t width = layer->width;
    for (size_t n = 0; n < rows; n++, sums += width, x += width) {
        float step = steps[n];
#pragma omp simd
        for (size_t i = 0; i < width; i++) x[i] += output(layer, sums, step, i);
    }
}

CLONED void hive_gelu(const struct hive_linear *layer, const int32_t *sums, float *steps, size_t rows,
                      uint8_t *bytes) {
    size_t width = layer->width;
    _Alignas(64) float row[width];
    for (size_t n = 0; n < rows; n++, sums += width, bytes += width) {
        for (size_t i = 0; i < width; i++) row[i] = gelu(output(layer, sums, steps[n], i));
        steps[n] = round_row(row, width, bytes);
    }
}

CLONED void hive_heads(const struct hive_linear *layer, const int32_t *sums, const float *steps, size_t texts,
                       size_t length, size_t head_width, float *restrict into) {
    size_t width = layer->width / 3;
    for (size_t part = 0; part < 3 * width; part += width)
        for (size_t start = 0; start < texts * length; start += length)
            for (size_t head = part; head < part + width; head += head_width)
                for (size_t n = start; n < start + length; n++)
                    for (size_t i = head; i < head + head_width; i++)
                        *into++ = output(layer, sums + n * layer->width, steps[n], i);
}
