// c = a @ b for a batch of matrices of T. c is contiguous, and a and b have any strides.

// With HAS_STARTS, for batches that are not evenly spaced, `starts` says where each matrix is.
#define MATRIX(name) \
    global const T *name, OFFSET name##_at, global const OFFSET *name##_starts, OFFSET name##_starts_at, \
    OFFSET name##_batch, INDEX name##_outer, INDEX name##_inner
#define OPERANDS global T *c, OFFSET c_at, MATRIX(a), MATRIX(b), INDEX rows, INDEX columns, INDEX inner
#define START(name) (HAS_STARTS ? name##_starts[get_global_id(2)] : get_global_id(2) * name##_batch)
#define TAKE_BATCH \
    a += a_at + START(a); \
    b += b_at + START(b); \
    c += get_global_id(2) * rows * columns
#define UNROLLED(k, count) _Pragma("unroll") for (int k = 0; k < (count); k++)

#if IS_CPU

#define JOIN(a, b) a##b
#define WITH_LANES(name, lanes) JOIN(name, lanes)
#define VECTOR WITH_LANES(T, LANES)
#define WIDTH (VECTORS * LANES)

// A work-item takes WIDTH columns of `height` rows. It packs a panel of b, which then stays in
// the cache while strips of STRIP rows go by, with their sums in vector registers.
kernel void xp_matmul(OPERANDS, INDEX height) {
    TAKE_BATCH;
    INDEX left = get_global_id(0) * WIDTH, width = min((INDEX)WIDTH, columns - left);
    INDEX top = get_global_id(1) * height, bottom = min(top + height, rows);
    T panel[DEPTH][WIDTH] __attribute__((aligned(sizeof(VECTOR))));
    for (INDEX start = 0; start < inner; start += DEPTH) {
        INDEX depth = min((INDEX)DEPTH, inner - start);
        for (INDEX k = 0; k < depth; k++) {
            global const T *line = b + (start + k) * b_inner + left * b_outer;
            if (width == WIDTH && b_outer == 1)
                UNROLLED(v, VECTORS) ((VECTOR *)panel[k])[v] = WITH_LANES(vload, LANES)(v, line);
            else
                for (int j = 0; j < WIDTH; j++) panel[k][j] = j < width ? line[j * b_outer] : 0;
        }
        for (INDEX row = top; row < bottom; row += STRIP) {
            VECTOR sums[STRIP][VECTORS];
            global const T *lines[STRIP];
            UNROLLED(i, STRIP) {
                lines[i] = a + min(row + i, bottom - 1) * a_outer + start * a_inner;
                UNROLLED(v, VECTORS) sums[i][v] = 0;
            }
            for (INDEX k = 0; k < depth; k++)
                UNROLLED(i, STRIP) UNROLLED(v, VECTORS)
                    sums[i][v] += lines[i][k * a_inner] * ((VECTOR *)panel[k])[v];
            T strip[STRIP][WIDTH] __attribute__((aligned(sizeof(VECTOR))));
            UNROLLED(i, STRIP) UNROLLED(v, VECTORS) ((VECTOR *)strip[i])[v] = sums[i][v];
            for (INDEX i = 0; i < min((INDEX)STRIP, bottom - row); i++) {
                global T *line = c + (row + i) * columns + left;
                if (start)
                    for (INDEX j = 0; j < width; j++) line[j] += strip[i][j];
                else
                    for (INDEX j = 0; j < width; j++) line[j] = strip[i][j];
            }
        }
    }
}

#else

// SIDE x SIDE work-items take a tile of c, EACH x EACH elements each, in runs of four so that
// they read local memory as vectors. The next slices of a and b load while these are multiplied.
#define TILE (SIDE * EACH)
#define LOADS (TILE * DEPTH / (SIDE * SIDE))
#define OWN(item, k) ((k) / 4 * 4 * SIDE + (item) * 4 + (k) % 4)
// Neighbouring work-items load along whichever axis is closer together in memory.
#define OUTER_OF(by_inner, k) (by_inner ? (item + (k) * SIDE * SIDE) / DEPTH : (item + (k) * SIDE * SIDE) % TILE)
#define INNER_OF(by_inner, k) (by_inner ? (item + (k) * SIDE * SIDE) % DEPTH : (item + (k) * SIDE * SIDE) / TILE)
#define LOAD(name, by_inner, first, extent, start) UNROLLED(k, LOADS) { \
    INDEX outer = first + OUTER_OF(by_inner, k), at = start + INNER_OF(by_inner, k); \
    name##_next[k] = outer < extent && at < inner ? name[outer * name##_outer + at * name##_inner] : 0; }
#define KEEP(name, by_inner) UNROLLED(k, LOADS) \
    name##_slice[INNER_OF(by_inner, k)][OUTER_OF(by_inner, k)] = name##_next[k];

kernel __attribute__((reqd_work_group_size(SIDE, SIDE, 1))) void xp_matmul(OPERANDS) {
    local T a_slice[DEPTH][TILE + 4] __attribute__((aligned(16)));
    local T b_slice[DEPTH][TILE + 4] __attribute__((aligned(16)));
    TAKE_BATCH;
    int x = get_local_id(0), y = get_local_id(1), item = y * SIDE + x;
    INDEX left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    T sums[EACH][EACH], a_next[LOADS], b_next[LOADS];
    UNROLLED(i, EACH) UNROLLED(j, EACH) sums[i][j] = 0;
    LOAD(a, A_BY_INNER, top, rows, 0)
    LOAD(b, B_BY_INNER, left, columns, 0)
    for (INDEX start = 0; start < inner; start += DEPTH) {
        KEEP(a, A_BY_INNER)
        KEEP(b, B_BY_INNER)
        barrier(CLK_LOCAL_MEM_FENCE);
        LOAD(a, A_BY_INNER, top, rows, start + DEPTH)
        LOAD(b, B_BY_INNER, left, columns, start + DEPTH)
        UNROLLED(k, DEPTH) UNROLLED(i, EACH) UNROLLED(j, EACH)
            sums[i][j] += a_slice[k][OWN(y, i)] * b_slice[k][OWN(x, j)];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLLED(i, EACH) UNROLLED(j, EACH)
        if (top + OWN(y, i) < rows && left + OWN(x, j) < columns)
            c[(top + OWN(y, i)) * columns + left + OWN(x, j)] = sums[i][j];
}

#endif
