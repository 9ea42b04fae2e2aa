// One pass of Stockham's Fourier transform, over pairs T of the real type R. See _fft/passes.py.

#define UNROLLED(k, count) _Pragma("unroll") for (int k = 0; k < (count); k++)
#define TIMES(a, b) (T)((a).x * (b).x - (a).y * (b).y, (a).x * (b).y + (a).y * (b).x)

// exp(-2 pi i k / n) for k < n, where `unit` is 1 / n. The whole quarter turns are taken off in
// integers, so that the error does not grow with k, and Taylor's series does the rest.
XP_INLINE T xp_root(INDEX k, INDEX n, R unit) {
    int quarters = (R)k * (4 * unit) + 0.5f;
    R angle = (R)(INDEX)(4 * (UNSIGNED)k - quarters * (UNSIGNED)n) * (unit * HALF_PI);
    R square = angle * angle, sine = angle * (SINE(square)), cosine = COSINE(square);
    T root = quarters & 1 ? (T)(-sine, -cosine) : (T)(cosine, -sine);
    return quarters & 2 ? -root : root;
}

#ifndef LENGTH

// exp(-pi i j^2 / n) for |j| < n, with the negative j at the end and zeros between.
kernel void xp_chirp(global T *chirp, OFFSET chirp_at, OFFSET n, R unit) {
    UNSIGNED place = get_global_id(0), j = min(place, (UNSIGNED)get_global_size(0) - place);
    UNSIGNED period = 2 * n, square = 0;
    for (UNSIGNED bits = j, term = j; bits && j < n; bits /= 2) {  // j * j itself may overflow.
        square += bits & 1 ? term : 0;
        square -= square >= period ? period : 0;
        term -= term >= n ? period - term : -term;
    }
    chirp[place] = j < n ? xp_root(square, period, unit) : (T)(0);
}

#else

BUTTERFLIES

// A work-group transforms LINES lines of LENGTH elements, with ITEMS work-items on each. In a stage
// a work-item holds whole butterflies, which join transforms of length `done` to longer ones.
// Its place differs between the first stage, which suits the source, and those after it.
#define EACH_BUTTERFLY(radix, later) UNROLLED(b, (LENGTH / radix + ITEMS - 1) / ITEMS) { \
    uint j = item[later] + b * ITEMS; \
    if (LENGTH / radix % ITEMS == 0 || j < LENGTH / radix) {
#define EACH_ELEMENT(radix, later) EACH_BUTTERFLY(radix, later) UNROLLED(k, radix) {
#define OWN(radix) held[b * radix + k]

#define LOAD(radix) EACH_ELEMENT(radix, 0) \
    INDEX place = part[0] + (j + k * (LENGTH / radix)) * parts; \
    INDEX at = IS_MIRRORED ? min(place, period - place) : place; \
    T value = 0; \
    if (at < given && (!IS_MIRRORED || at > 0 || !place)) { \
        value = AS_PAIR(x[at * x_step]); \
        value.y *= at == place ? x_sign : -x_sign; \
        if (IS_MIRRORED && (!at || 2 * at == period)) value.y = 0; \
        if (IS_WEIGHTED && weights & 1) value = TIMES(value, before[place]); \
    } \
    OWN(radix) = value; }}}

// Each twiddle factor is a product of a few that are computed afresh.
#define STAGE(radix, done) EACH_BUTTERFLY(radix, done > 1) \
    T twiddles[radix]; \
    INDEX turn = j % done * span + phase[done > 1]; \
    if (done > 1 || IS_LATER_PASS) UNROLLED(k, radix) if (k) { \
        twiddles[k] = k & (k - 1) \
            ? TIMES(twiddles[k & (k - 1)], twiddles[k & -k]) \
            : xp_root(turn * k, span * (done * radix), unit * ((R)1 / (done * radix))); \
        OWN(radix) = TIMES(OWN(radix), twiddles[k]); \
    } \
    xp_butterfly##radix(held + b * radix); }}

// Through local memory, with a gap after each transform so that work-items meet different banks.
// The real parts go first and then the imaginary, so that twice as many numbers fit.
#define SPACED(place, run, gap) ((place) + (place) / (run) * gap)
#define PASS_ON(member, radix, done, gap, next) \
    EACH_ELEMENT(radix, done > 1) \
        shared[slot[done > 1]][j / done * (done * radix + gap) + j % done + k * done] = OWN(radix).member; }}} \
    barrier(CLK_LOCAL_MEM_FENCE); \
    EACH_ELEMENT(next, 1) \
        OWN(next).member = shared[slot[1]][SPACED(j, done * radix, gap) + k * SPACED(LENGTH / next, done * radix, gap)]; }}}
#define AFTER_READS barrier(CLK_LOCAL_MEM_FENCE);
#define EXCHANGE(radix, done, gap, next) \
    PASS_ON(x, radix, done, gap, next) AFTER_READS PASS_ON(y, radix, done, gap, next)

#define STORE(radix) EACH_ELEMENT(radix, 1) \
    INDEX place = (part[1] - phase[1]) * LENGTH + phase[1] + (j + k * (LENGTH / radix)) * span; \
    T value = OWN(radix); \
    if (place < kept) { \
        if (IS_WEIGHTED && weights & 2) value = TIMES(value, after[place] * (T)(1, -1)); \
        y[place * inner] = FROM_PAIR(value * (T)(scale, scale * y_sign)); \
    } }}}

#if IS_FROM_REAL
#define SOURCE R
#define AS_PAIR(value) (T)(value, 0)
#else
#define SOURCE T
#define AS_PAIR(value) value
#endif
#if IS_TO_REAL
#define TARGET R
#define FROM_PAIR(value) (value).x
#else
#define TARGET T
#define FROM_PAIR(value) value
#endif

// The arrays have three axes, and the middle one is transformed: x has `given` elements along it,
// and y the first `kept` of the result. That axis is cut into `parts` interleaved lines, and
// earlier passes have made transforms of length `span`, which is 1 / `unit`. A mirrored x is half
// of a Hermitian sequence of length `period`. A sign of -1 conjugates.
kernel __attribute__((reqd_work_group_size(LINES * ITEMS, 1, 1))) void xp_fft(
    global const SOURCE *restrict x, OFFSET x_at, global TARGET *restrict y, OFFSET y_at,
    global const T *before, OFFSET before_at, global const T *after, OFFSET after_at,
    INDEX lines, INDEX inner, INDEX parts, INDEX span, INDEX x_outer, INDEX x_step, INDEX x_inner,
    INDEX given, INDEX period, INDEX kept, INDEX weights, R x_sign, R y_sign, R scale, R unit
) {
    volatile local R shared[LINES][PITCH];  // Or a driver may load again after a barrier.
    if (!LOADS_ACROSS) inner = parts = 1;
    if (!IS_LATER_PASS) span = unit = 1;
    uint id = get_local_id(0), slot[2], item[2];
    INDEX first = get_group_id(0) * LINES, part[2], phase[2];
    UNROLLED(later, 2) {
        // Neighbouring work-items take neighbouring lines, or neighbouring elements of one.
        bool is_across = later ? STORES_ACROSS : LOADS_ACROSS;
        slot[later] = is_across ? id % LINES : id / ITEMS;
        item[later] = is_across ? id / LINES : id % ITEMS;
        UNSIGNED line = min(first + (INDEX)slot[later], lines - 1), row = line / inner;
        INDEX column = line - row * inner, outer = row / parts;
        part[later] = row - outer * parts;
        phase[later] = (UNSIGNED)part[later] % span;
        if (later)
            y += y_at + outer * kept * inner + column;
        else
            x += x_at + outer * x_outer + column * x_inner;
    }
    if (first + (INDEX)slot[1] >= lines) kept = 0;
    T held[HELD];
    UNROLLED(k, HELD) held[k] = 0;
    STEPS
}

#endif
