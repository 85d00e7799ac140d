/* What generated kernels are built from. An empty line ends a part, and a file gets only the parts that it names. */

/* Nothing here reads the floating-point exception flags, so gcc may vectorise choices and fuse multiply-adds.
 * Carrying a window's elements over to the next one would take the registers of the sums. */
#if defined __GNUC__ && !defined __clang__
#pragma GCC optimize("no-trapping-math", "fp-contract=fast", "no-predictive-commoning")
#ifdef __AVX512F__
#pragma GCC target("prefer-vector-width=512")
#endif
#endif
#ifdef __GNUC__
#define KERNEL static __attribute__((noinline))
#define RESTRICT __restrict
#else
#define KERNEL static
#define RESTRICT
#endif

/* The bytes of a vector register, and the choice among five values by kind of CPU. */
#if defined __GNUC__ && defined __AVX512F__
#define BY_CPU(avx512, avx, neon, sse, scalar) (avx512)
#elif defined __GNUC__ && defined __AVX__
#define BY_CPU(avx512, avx, neon, sse, scalar) (avx)
#elif defined __GNUC__ && defined __aarch64__
#define BY_CPU(avx512, avx, neon, sse, scalar) (neon)
#elif defined __GNUC__ && defined __SSE2__
#define BY_CPU(avx512, avx, neon, sse, scalar) (sse)
#else
#define BY_CPU(avx512, avx, neon, sse, scalar) (scalar)
#endif
#define VECTOR_BYTES BY_CPU(64, 32, 16, 16, 0)

/* gcc would unroll a short loop before it tries to vectorise it. */
#if defined __GNUC__ && __GNUC__ >= 8 && !defined __clang__ && VECTOR_BYTES
#define VECTORIZED _Pragma("GCC unroll 1")
#else
#define VECTORIZED
#endif

#define LEAST(a, b) ((a) < (b) ? (a) : (b))

/* The length of the block that starts `at`, and where it would have to start to be whole. */
#define BLOCK(size, at, step) ((size) % (step) == 0 || (at) + (step) <= (size) ? (step) : (size) % (step))
#define WHOLE(size, at, step) ((at) + BLOCK(size, at, step) - (step))

/* A register tile is ROWS by VECTORS sums. The last vector of a row may overlap the one before it. */
#if VECTOR_BYTES
#define LANES_OF(type, most) LEAST(VECTOR_BYTES / (int)sizeof(type), most)
#define VECTOR_OF(type) __attribute__((vector_size(LANES * sizeof(type)), aligned(sizeof(type)), may_alias))
#else
#define LANES_OF(type, most) 1
#define VECTOR_OF(type)
#endif
#if defined __clang__ || (defined __GNUC__ && __GNUC__ >= 8)
#define UNROLLED _Pragma("GCC unroll 32")
#else
#define UNROLLED
#endif
#define TILE(type, most_lanes, columns, rows, vectors) \
    enum { LANES = LANES_OF(type, most_lanes), ROWS = rows, VECTORS = vectors, WIDTH = LEAST(VECTORS * LANES, columns) }; \
    typedef type Vector VECTOR_OF(type); \
    const Vector zero = {0}
#define EACH_SUM UNROLLED for (int r = 0; r < ROWS; r++) UNROLLED for (int v = 0; v < VECTORS; v++)
#define AT_LANES(pointer) (*(Vector *)((pointer) + LEAST(v * LANES, WIDTH - LANES)))

/* In EACH_SUM, a vector that all rows share. For AVX, gcc would load it again for each row, which costs a third of the
 * speed. So the first row loads it, as volatile, and the others take it from there. */
#if VECTOR_BYTES == 32
#define HOLDING Vector held[VECTORS] = {zero};
#define HELD(pointer) (r ? held[v] : (held[v] = *(volatile Vector *)&AT_LANES(pointer)))
#else
#define HOLDING
#define HELD(pointer) AT_LANES(pointer)
#endif

/* With OpenMP, each thread runs a kernel on its share of the outer loops. No sum is shared, so results repeat. */
#ifdef _OPENMP
#define PRAGMA(words) _Pragma(#words)
#define PARALLEL PRAGMA(omp parallel)
#define SHARED(loops) PRAGMA(omp for collapse(loops) schedule(static) nowait)
#else
#define PARALLEL
#define SHARED(loops)
#endif

/* Subnormal numbers count as zero during a call, as in TensorFlow. On x86 they are a hundred times as slow. */
#if defined __GNUC__ && defined __SSE2__
#define FLOAT_MODE() __builtin_ia32_stmxcsr()
#define SET_FLOAT_MODE(mode) __builtin_ia32_ldmxcsr(mode)
#else
#define FLOAT_MODE() 0u
#define SET_FLOAT_MODE(mode) (void)(mode)
#endif
#define FLUSH_SUBNORMALS 0x8040u

#if defined __GNUC__ && VECTOR_BYTES
#define INLINE static inline __attribute__((always_inline, unused))
#elif defined __GNUC__
#define INLINE static inline __attribute__((unused))
#else
#define INLINE static inline
#endif

typedef struct { float real, imaginary; } complex_c64;

typedef struct { double real, imaginary; } complex_c128;

INLINE uint32_t bits_of_f32(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE float f32_of_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Unlike fmaxf and fminf, these give NaN if either operand is one. */
INLINE float max_f32(float x, float y) { return ((x < y) | (y != y)) ? y : x; }
INLINE float min_f32(float x, float y) { return ((y < x) | (y != y)) ? y : x; }
INLINE double max_f64(double x, double y) { return ((x < y) | (y != y)) ? y : x; }
INLINE double min_f64(double x, double y) { return ((y < x) | (y != y)) ? y : x; }

/* 2^n * exp(r) with |r| <= log(2) / 2. The power comes in two halves, so that it overflows only with the result. */
INLINE float exp_f32(float x) {
    const float above = x < -104.0f ? -104.0f : x, within = above > 89.0f ? 89.0f : above;
    const int32_t n = (int32_t)(bits_of_f32(within * 1.44269504f + 12582912.0f) - 0x4B400000u), half = n >> 1;
    const float r = within - (float)n * 0.693359375f + (float)n * 2.12194440e-4f;
    const float high = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    const float series = 1 + r * (1 + r * (0.5f + r * (1.0f / 6 + r * high)));
    return series * f32_of_bits((uint32_t)(half + 127) << 23) * f32_of_bits((uint32_t)(n - half + 127) << 23);
}

INLINE float sigmoid_f32(float x) {
    return 1 / (1 + exp_f32(-x));
}

/* Near 0 the quotient would cancel, so Taylor's series takes over. */
INLINE float tanh_f32(float x) {
    const float size = fabsf(x), q = x * x;
    const float high = 62.0f / 2835 + q * (-1382.0f / 155925 + q * (21844.0f / 6081075));
    const float series = size + size * q * (-1.0f / 3 + q * (2.0f / 15 + q * (-17.0f / 315 + q * high)));
    const float quotient = 1 - 2 / (exp_f32(2 * size) + 1);
    return copysignf(size < 0.4f ? series : quotient, x);
}

/* n * log(2) + 2 * atanh(s), where x is 2^n * (1 + s) / (1 - s) and s is small. */
INLINE float log_f32(float x) {
    const bool is_tiny = x < 1e-30f;
    const uint32_t moved = bits_of_f32(x * (is_tiny ? 16777216.0f : 1.0f)) + (0x3F800000u - 0x3F3504F3u);
    const float n = (float)((int32_t)(moved >> 23) - (is_tiny ? 151 : 127));
    const float rest = f32_of_bits((moved & 0x7FFFFFu) + 0x3F3504F3u) - 1;
    const float s = rest / (rest + 2), q = s * s;
    const float series = rest - s * (rest - q * (2.0f / 3 + q * (2.0f / 5 + q * (2.0f / 7 + q * (2.0f / 9)))));
    const float usual = n * 0.693359375f + (series - n * 2.12194440e-4f);
    const float special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
    return ((x > 0) & (x < INFINITY)) ? usual : special;
}

/* Nothing reads errno, and the compiler must know that to vectorise a square root. */
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wredundant-decls"
extern __typeof__(sqrtf) sqrtf __attribute__((const));
#pragma GCC diagnostic pop
#endif
INLINE float sqrt_f32(float x) {
    return sqrtf(x);
}

INLINE float rsqrt_f32(float x) {
    return 1 / sqrt_f32(x);
}

INLINE double floor_mod_f64(double x, double y) {
    const double rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

INLINE int32_t div_i32(int32_t x, int32_t y) {
    return y == 0 ? 0 : y == -1 ? (int32_t)(0 - (uint32_t)x) : x / y;
}

INLINE int32_t floor_mod_i32(int32_t x, int32_t y) {
    const int32_t rest = y == 0 || y == -1 ? 0 : x % y;
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

INLINE int32_t floor_div_i32(int32_t x, int32_t y) {
    return div_i32(x, y) - (floor_mod_i32(x, y) != 0 && (x < 0) != (y < 0));
}

INLINE int64_t div_i64(int64_t x, int64_t y) {
    return y == 0 ? 0 : y == -1 ? (int64_t)(0 - (uint64_t)x) : x / y;
}

INLINE int64_t floor_mod_i64(int64_t x, int64_t y) {
    const int64_t rest = y == 0 || y == -1 ? 0 : x % y;
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

INLINE int64_t floor_div_i64(int64_t x, int64_t y) {
    return div_i64(x, y) - (floor_mod_i64(x, y) != 0 && (x < 0) != (y < 0));
}

INLINE uint64_t power_u64(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base) power *= exponent & 1 ? base : 1;
    return power;
}

INLINE int32_t i32_of_f32(float x) {
    return (int32_t)(fabsf(x) < 2147483648.0f ? x : -2147483648.0f);
}

INLINE int32_t i32_of_f64(double x) {
    return (int32_t)(fabs(x) < 2147483648.0 ? x : -2147483648.0);
}

INLINE int64_t i64_of_f64(double x) {
    return fabs(x) < 9223372036854775808.0 ? (int64_t)x : INT64_MIN;
}

INLINE uint64_t u64_of_f64(double x) {
    return x >= 0 && x < 18446744073709551616.0 ? (uint64_t)x : (uint64_t)i64_of_f64(x);
}

INLINE float f32_of_bf16(uint16_t x) {
    return f32_of_bits((uint32_t)x << 16);
}

INLINE uint16_t bf16_of_f32(float x) {
    const uint32_t bits = bits_of_f32(x);
    return (uint16_t)(x != x ? bits >> 16 | 0x40u : (bits + 0x7FFFu + (bits >> 16 & 1)) >> 16);
}

INLINE float f32_of_f16(uint16_t x) {
    const uint32_t size = x & 0x7FFFu, rebias = size >= 0x7C00u ? 224u << 23 : 112u << 23;
    const uint32_t bits = size < 0x400u ? bits_of_f32((float)size / 16777216.0f) : (size << 13) + rebias;
    return f32_of_bits(bits | (uint32_t)(x & 0x8000u) << 16);
}

/* Adding 0.5 rounds to a multiple of 2^-24, which is what a subnormal f16 counts. */
INLINE uint16_t f16_of_f32(float x) {
    const uint32_t bits = bits_of_f32(x), size = bits & 0x7FFFFFFFu;
    const uint32_t normal = (size - (112u << 23) + 0xFFFu + (size >> 13 & 1)) >> 13;
    const uint32_t finite = size < 113u << 23 ? bits_of_f32(fabsf(x) + 0.5f) - 0x3F000000u : LEAST(normal, 0x7C00u);
    return (uint16_t)((size > 0x7F800000u ? 0x7E00u : finite) | (bits >> 16 & 0x8000u));
}
