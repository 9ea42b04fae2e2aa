// What runs before and after a checked launch, once for each stretch of memory.
// Positions count values of T. A work-item takes 16 of them from each region, STEP apart: side by
// side for a CPU's vectors, and on a GPU a work-group apart, so that neighbours' accesses coalesce.

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define NAMED(name) JOIN(name, T)

#define FIRST (get_global_id(0) / STEP * STEP * 16 + get_global_id(0) % STEP)
#define ARE_INSIDE(i, n) (i + 15 * STEP < n)
#define EACH(j, i, n) for (ulong j = i; j < min(i + 16 * STEP, n); j += STEP)
#if STEP == 1
#define LOAD(p) vload16(0, p)
#define STORE(values, p) vstore16(values, 0, p)
#else
#define FOUR(p, k) (p)[k * STEP], (p)[(k + 1) * STEP], (p)[(k + 2) * STEP], (p)[(k + 3) * STEP]
#define LOAD(p) (JOIN(T, 16))(FOUR(p, 0), FOUR(p, 4), FOUR(p, 8), FOUR(p, 12))
#define STORE(values, p) do { \
    T lanes[16]; \
    vstore16(values, 0, lanes); \
    _Pragma("unroll") for (int k = 0; k < 16; k++) (p)[k * STEP] = lanes[k]; \
} while (0)
#endif

// In `block`, the argument's memory and the two zones each have a start and a length.
#define DATA_AT place.s0
#define DATA place.s1
#define FRONT_AT place.s2
#define FRONT place.s3
#define BACK_AT place.s4
#define BACK place.s5
#define PATTERN_AT place.s6
#define SLOT place.s7

static void NAMED(copy_)(global T *to, global const T *from, ulong i, ulong n) {
    if (ARE_INSIDE(i, n))
        STORE(LOAD(from + i), to + i);
    else
        EACH(j, i, n) to[j] = from[j];
}

// `changed` gets the complement of the first position that differs, and one more than the last.
static void NAMED(compare_)(
    global const T *now, global const T *old, ulong i, ulong n, global uint *changed
) {
    if (ARE_INSIDE(i, n) && !any(LOAD(now + i) != LOAD(old + i))) return;
    uint first = UINT_MAX, end = 0;
    EACH(j, i, n)
        if (now[j] != old[j]) {
            end = min(j + 1, (ulong)UINT_MAX);
            first = min(first, end - 1);
        }
    if (end) {
        atomic_max(changed, ~first);
        atomic_max(changed + 1, end);
    }
}

// Only what has changed, since another queue may be writing the rest of the same buffer.
static void NAMED(write_back_)(
    global T *to, global const T *now, global const T *old, ulong i, ulong n
) {
    if (ARE_INSIDE(i, n)) {
        JOIN(T, 16) values = LOAD(now + i), earlier = LOAD(old + i);
        if (all(values != earlier)) {
            STORE(values, to + i);
            return;
        }
        if (all(values == earlier)) return;
    }
    EACH(j, i, n)
        if (now[j] != old[j]) to[j] = now[j];
}

kernel __attribute__((vec_type_hint(JOIN(T, 16)))) void NAMED(before_)(
    global const T *memory, global T *block, global T *old, global const T *pattern,
    global uint *report, ulong8 place, int fills_block
) {
    ulong i = FIRST;
    if (!i)
        for (int k = 0; k < 6; k++) report[SLOT + k] = 0;
    NAMED(copy_)(old, memory, i, DATA);
    if (fills_block) NAMED(copy_)(block + DATA_AT, old, i, DATA);
    NAMED(copy_)(block + FRONT_AT, pattern + PATTERN_AT, i, FRONT);
    NAMED(copy_)(block + BACK_AT, pattern + PATTERN_AT, i, BACK);
}

kernel __attribute__((vec_type_hint(JOIN(T, 16)))) void NAMED(after_)(
    global T *memory, global const T *block, global const T *old, global const T *pattern,
    global uint *report, ulong8 place, int is_writable
) {
    ulong i = FIRST;
    NAMED(compare_)(block + FRONT_AT, pattern + PATTERN_AT, i, FRONT, report + SLOT);
    NAMED(compare_)(block + BACK_AT, pattern + PATTERN_AT, i, BACK, report + SLOT + 2);
    if (is_writable)
        NAMED(write_back_)(memory, block + DATA_AT, old, i, DATA);
    else
        NAMED(compare_)(block + DATA_AT, old, i, DATA, report + SLOT + 4);
}
