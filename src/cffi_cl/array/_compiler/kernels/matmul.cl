// c = a @ b for a batch of matrices of T, in tiles of HEIGHT x WIDTH. a and b have any strides.
// The inner axis is cut into parts of `span`, and c is contiguous: parts x batch x rows x columns.
// PART is T, or the type of its halves if it is complex.

// BATCH lists the axes of the batch, the fastest first.
#define AXIS_PARAMETERS(n) , OFFSET extent##n, OFFSET a_step##n, OFFSET b_step##n
#define ENTER_AXIS(n) \
    a += rest % (INDEX)extent##n * a_step##n; \
    b += rest % (INDEX)extent##n * b_step##n; \
    rest /= (INDEX)extent##n;
#define PARAMETERS \
    global T *c, OFFSET c_at, global const T *a, OFFSET a_at, global const T *b, OFFSET b_at, \
    OFFSET a_down, OFFSET a_across, OFFSET b_down, OFFSET b_across, \
    OFFSET all_rows, OFFSET all_inner, OFFSET all_columns, OFFSET span BATCH(AXIS_PARAMETERS)
#define TAKE_TILE \
    INDEX a_outer = a_down, a_inner = a_across, b_inner = b_down, b_outer = b_across; \
    INDEX rows = all_rows, columns = all_columns, rest = get_group_id(0); \
    INDEX across = (columns + WIDTH - 1) / WIDTH, down = (rows + HEIGHT - 1) / HEIGHT; \
    INDEX left = rest % across * WIDTH, top = rest / across % down * HEIGHT; \
    rest = rest / across / down; \
    c += rest * rows * columns; \
    BATCH(ENTER_AXIS) \
    a += a_at + rest * span * a_across; \
    b += b_at + rest * span * b_down; \
    INDEX inner = min(span, all_inner - rest * span)
#define JOIN(a, b) a##b
#define WITH_LANES(name, lanes) JOIN(name, lanes)
#define VECTOR WITH_LANES(PART, LANES)
#define UNROLLED(k, count) _Pragma("unroll") for (int k = 0; k < (count); k++)

#if IS_CPU

#define VECTORS (WIDTH / LANES)
#define STRIP 6

// A work-item takes a tile of c. It packs a panel of b, which then stays in the cache while
// strips of STRIP rows go by, with their sums in vector registers.
kernel void xp_matmul(PARAMETERS) {
    TAKE_TILE;
    INDEX width = min((INDEX)WIDTH, columns - left), bottom = min(top + HEIGHT, rows);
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

// A group takes a tile of c, and each work-item ROWS x COLUMNS of that, in runs of 16 bytes so that
// it reads local memory as vectors. The next slices of a and b load while these are multiplied.
#define DOWN (HEIGHT / ROWS)
#define ACROSS (WIDTH / COLUMNS)
#define GROUP (DOWN * ACROSS)
#define RUN_IN(count) ((count) < RUN ? (count) : RUN)
#define OWN(item, items, count, k) \
    (((k) / RUN_IN(count) * (items) + (item)) * RUN_IN(count) + (k) % RUN_IN(count))
#define OWN_ROW(i) OWN(y, DOWN, ROWS, i)
#define OWN_COLUMN(j) OWN(x, ACROSS, COLUMNS, j)

// Not a union: compilers make that a 128-bit integer, which some drivers then refuse.
#if RUN == 4
#define PACK(from) (VECTOR)((from)[0], (from)[1], (from)[2], (from)[3])
#define UNPACK(to, run) (to)[0] = run.x, (to)[1] = run.y, (to)[2] = run.z, (to)[3] = run.w
#elif RUN == 2
#define PACK(from) (VECTOR)((from)[0], (from)[1])
#define UNPACK(to, run) (to)[0] = run.lo, (to)[1] = run.hi
#else
#define PACK(from) (from)[0]
#define UNPACK(to, run) (to)[0] = run
#endif

#if IS_COMPLEX
#define ADD_PRODUCT(sum, p, q) { \
    sum.x += p.x * q.x; sum.x -= p.y * q.y; sum.y += p.x * q.y; sum.y += p.y * q.x; }
#else
#define ADD_PRODUCT(sum, p, q) sum += p * q;
#endif

// A slice is loaded in pieces of name_PIECE elements, which is 1 or RUN. Pieces, and neighbouring
// work-items, lie along whichever axis is closer together in memory.
#define a_TILE HEIGHT
#define b_TILE WIDTH
#define PIECES(name) (name##_TILE * DEPTH / name##_PIECE)
#define LOADS(name) ((PIECES(name) + GROUP - 1) / GROUP)
#define FOR_PIECES(name) UNROLLED(k, LOADS(name)) if (PIECES(name) >= GROUP || item < PIECES(name))
#define ELEMENT(name) ((item + k * GROUP) * name##_PIECE)
#define OUTER(name) (INDEX)(name##_BY_INNER ? ELEMENT(name) / DEPTH : ELEMENT(name) % name##_TILE)
#define INNER(name) (INDEX)(name##_BY_INNER ? ELEMENT(name) % DEPTH : ELEMENT(name) / name##_TILE)
#define PLACE(name, first, start) \
    (name + ((first + OUTER(name)) * name##_outer + ((start) + INNER(name)) * name##_inner))
#define IS_INSIDE(name, first, extent, start) \
    (first + OUTER(name) < extent && (start) + INNER(name) < inner)
// Only here is it known whether a matrix starts where a vector may. With MANY_SUMS, registers are
// scarce, so a whole slice is checked at once, and one at an edge is loaded element by element.
#define LOAD(name, first, extent, start) \
    if ((name##_PIECE == 1 || (size_t)name % 16 == 0) \
        && (!MANY_SUMS || (first + name##_TILE <= extent && (start) + DEPTH <= inner))) { \
        FOR_PIECES(name) { \
            bool is_inside = MANY_SUMS || IS_INSIDE(name, first, extent, start); \
            if (name##_PIECE > 1) { \
                VECTOR run = 0; \
                if (is_inside) run = *(global const VECTOR *)PLACE(name, first, start); \
                UNPACK(name##_next[k], run); \
            } else { \
                name##_next[k][0] = 0; \
                if (is_inside) name##_next[k][0] = *PLACE(name, first, start); \
            } \
        } \
    } else { \
        FOR_PIECES(name) UNROLLED(e, name##_PIECE) { \
            name##_next[k][e] = 0; \
            if (IS_INSIDE(name, first, extent, start)) name##_next[k][e] = PLACE(name, first, start)[e]; \
        } \
    }
#define KEEP(name) FOR_PIECES(name) UNROLLED(e, name##_PIECE) \
    name##_slice[INNER(name) + e * name##_BY_INNER][OUTER(name) + e * !name##_BY_INNER] = \
        name##_next[k][e];

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void xp_matmul(PARAMETERS) {
    local T a_slice[DEPTH][HEIGHT + RUN] __attribute__((aligned(16)));
    local T b_slice[DEPTH][WIDTH + RUN] __attribute__((aligned(16)));
    TAKE_TILE;
    uint item = get_local_id(0) % GROUP;
#if DOWN > 1 && ACROSS > 1
    // Four neighbours make a square, so that they share reads of both slices.
    uint x = item / 4 % (ACROSS / 2) * 2 + item % 2, y = item / (2 * ACROSS) * 2 + item / 2 % 2;
#else
    uint x = item % ACROSS, y = item / ACROSS;
#endif
    T sums[ROWS][COLUMNS], a_next[LOADS(a)][RUN], b_next[LOADS(b)][RUN];
    UNROLLED(i, ROWS) UNROLLED(j, COLUMNS) sums[i][j] = 0;
    LOAD(a, top, rows, 0)
    LOAD(b, left, columns, 0)
    for (INDEX start = 0; start < inner; start += DEPTH) {
        KEEP(a)
        KEEP(b)
        barrier(CLK_LOCAL_MEM_FENCE);
        LOAD(a, top, rows, start + DEPTH)
        LOAD(b, left, columns, start + DEPTH)
        UNROLLED(k, DEPTH) {
            T p[ROWS], q[COLUMNS];
            UNROLLED(i, ROWS) p[i] = a_slice[k][OWN_ROW(i)];
            UNROLLED(j, COLUMNS) q[j] = b_slice[k][OWN_COLUMN(j)];
            UNROLLED(i, ROWS) UNROLLED(j, COLUMNS) ADD_PRODUCT(sums[i][j], p[i], q[j])
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c += top * columns + left;
    // A vector ties its sums to neighbouring registers, which slows the loop if they are many.
    if (!MANY_SUMS && COLUMNS >= RUN && columns % RUN == 0) {
        UNROLLED(i, ROWS) UNROLLED(j, COLUMNS / RUN) {
            INDEX row = OWN_ROW(i), column = OWN_COLUMN(j * RUN);
            if (top + row < rows && left + column < columns)
                *(global VECTOR *)(c + (row * columns + column)) = PACK(sums[i] + j * RUN);
        }
    } else {
        UNROLLED(i, ROWS) UNROLLED(j, COLUMNS) {
            INDEX row = OWN_ROW(i), column = OWN_COLUMN(j);
            if (top + row < rows && left + column < columns) c[row * columns + column] = sums[i][j];
        }
    }
}

#endif
