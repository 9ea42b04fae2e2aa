// Cholesky's and Gauss's elimination for batches of matrices of T. See _linalg/elimination.py.
//
// A team is SIDE work-items, one for each row of a square tile in local memory. A work-group has
// TEAMS of them. Work-items beyond an edge load what is on it, and store nothing: drivers may load
// what a `?:` does not choose.

#define UNROLLED(k, count) _Pragma("unroll") for (int k = 0; k < (count); k++)
#define ARRAY(type, name) global type *name, OFFSET name##_at
#define STRIDED(name) ARRAY(const T, name), OFFSET name##_batch, OFFSET name##_row, OFFSET name##_column
#define IN_TEAMS __attribute__((reqd_work_group_size(SIDE * TEAMS, 1, 1)))
// On a size_t, these operations make one vectorising compiler gather from wrong addresses.
#define TAKE_PLACE int i = (uint)get_local_id(0) % SIDE, team = (uint)get_local_id(0) / SIDE
#define PITCH (SIDE + 1)
#define BELOW(place, count) ((place) < (count) ? (place) : (count) - 1)

#if IS_COMPLEX
COMPLEX_FUNCTIONS
#define AS_T(real) (T)(real, 0)
#define REAL_PART(a) (a).x
#define CONJUGATE(a) ((a) * (T)(1, -1))
#define SIZE(a) (fabs((a).x) + fabs((a).y))
#define ABSOLUTE(a) hypot((a).x, (a).y)
#define SCALED(a, power) (T)(ldexp((a).x, power), ldexp((a).y, power))
#define LESS_PRODUCT(c, a, b) (c - (a).x * (b) - (a).y * (T)(-(b).y, (b).x))
#else
#define AS_T(real) (T)(real)
#define REAL_PART(a) (a)
#define CONJUGATE(a) (a)
#define SIZE(a) fabs(a)
#define ABSOLUTE(a) fabs(a)
#define SCALED(a, power) ldexp(a, power)
#define LESS_PRODUCT(c, a, b) (c - (a) * (b))
#define MULTIPLY(a, b) ((a) * (b))
#define DIVIDE(a, b) ((a) / (b))
#endif

// A NaN is the best of pivots, so that it is never taken for a singular matrix.
XP_INLINE R xp_merit(T a) { return SIZE(a) >= 0 ? SIZE(a) : INFINITY; }

// A team solves a triangular system for CHUNK columns, of which work-item i has row i in `x`.
// A lower triangle has ones on its diagonal.
XP_INLINE void xp_solve_tile(local const T *row, local T *known, T *x, int i, int n, bool is_upper) {
    for (int turn = 0; turn < n; turn++) {
        int s = is_upper ? n - 1 - turn : turn;
        local T *found = known + turn % 2 * CHUNK;
        T factor = row[s];
        if (i == s) UNROLLED(c, CHUNK) found[c] = x[c] = is_upper ? DIVIDE(x[c], factor) : x[c];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (is_upper ? i < s : i > s) UNROLLED(c, CHUNK) x[c] = LESS_PRODUCT(x[c], factor, found[c]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

#if JOB == 'C'

// Columns `start` to `start + SIDE` of the factor l. With IS_BLOCKED, a work-group's first team has
// the tile on the diagonal, and the others have tiles below it. Else each has a whole matrix.
kernel IN_TEAMS void xp_cholesky(
    STRIDED(a), ARRAY(T, l), ARRAY(uchar, failed), OFFSET count, OFFSET n, OFFSET start
) {
    local T tiles[TEAMS][SIDE * PITCH];
    TAKE_PLACE;
    OFFSET matrix = IS_BLOCKED ? get_group_id(0) : get_group_id(0) * TEAMS + team;
    OFFSET top = start + (IS_BLOCKED && team ? (get_group_id(1) * (TEAMS - 1) + team) * SIDE : 0);
    int width = min(n - start, (OFFSET)SIDE), height = matrix < count ? min(n - top, (OFFSET)SIDE) : 0;
    bool is_diagonal = top == start;
    local T *tile = tiles[team], *row = tile + i * PITCH, *corner = tiles[IS_BLOCKED ? 0 : team];
    a += a_at + BELOW(matrix, count) * a_batch + BELOW(start + i, n) * a_column;
    UNROLLED(r, SIDE) tile[r * PITCH + i] = a[BELOW(top + r, n) * a_row];
    bool has_failed = false;
    R own_root = 0;
    for (int j = 0; j < width; j++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        local const T *other = corner + j * PITCH;
        T sum = row[j], square = other[j];  // Each works out the diagonal, which spares a barrier.
        _Pragma("unroll 4") for (int s = 0; s < j; s++) {
            T factor = CONJUGATE(other[s]);
            sum = LESS_PRODUCT(sum, row[s], factor);
            square = LESS_PRODUCT(square, other[s], factor);
        }
        has_failed |= REAL_PART(square) <= 0;
        R root = sqrt(REAL_PART(square));
        if (i > j || !is_diagonal) row[j] = sum / root;
        if (i == j) own_root = root;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (height > 0 && i < width && !(is_diagonal && get_group_id(1))) {
        l += l_at + (matrix * n + top) * n + start + i;
        for (int r = 0; r < height; r++)
            l[r * n] = !is_diagonal || r > i ? tile[r * PITCH + i] : AS_T(r == i ? own_root : 0);
        if (is_diagonal && !i && (has_failed || !start)) failed[failed_at + matrix] = has_failed;
    }
}

#elif JOB == 'S'

// x = a^-1 b for matrices that fit a tile. A team takes up to SPAN of the m columns of b. The
// pivots, negated where rows were exchanged, go to `diagonal` if m is 0.
kernel IN_TEAMS void xp_solve(
    STRIDED(a), STRIDED(b), ARRAY(T, x), ARRAY(T, diagonal), ARRAY(uchar, failed),
    OFFSET count, OFFSET size, OFFSET m, OFFSET spans
) {
    local T tiles[TEAMS][SIDE * PITCH], known[TEAMS][2 * CHUNK];
    local int sources[TEAMS][SIDE];
    TAKE_PLACE;
    int n = size, source = i;
    OFFSET task = get_group_id(0) * TEAMS + team, matrix = spans > 1 ? task / spans : task;
    OFFSET first = (task - matrix * spans) * SPAN;
    bool is_used = matrix < count && i < n, has_failed = false;
    local T *tile = tiles[team], *row = tile + i * PITCH;
    matrix = BELOW(matrix, count);
    a += a_at + matrix * a_batch + BELOW(i, n) * a_column;
    UNROLLED(r, SIDE) tile[r * PITCH + i] = a[BELOW(r, n) * a_row];
    sources[team][i] = i;
    for (int j = 0; j < n; j++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int best = j;
        R most = -1;
        _Pragma("unroll 4") for (int r = j; r < n; r++) {
            R merit = xp_merit(tile[r * PITCH + j]);
            best = merit > most ? r : best;
            most = merit > most ? merit : most;
        }
        T pivot = tile[best * PITCH + j], rising = tile[best * PITCH + i], sinking = tile[j * PITCH + i];
        source = sources[team][i == j ? best : i == best ? j : i];
        barrier(CLK_LOCAL_MEM_FENCE);
        tile[best * PITCH + i] = sinking;
        tile[j * PITCH + i] = rising;
        sources[team][i] = source;
        if (is_used && !m && i == j) diagonal[diagonal_at + matrix * n + j] = best == j ? pivot : -pivot;
        has_failed |= most == 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i > j && most != 0) {
            T factor = row[j] = DIVIDE(row[j], pivot);
            // Some loads go ahead of the stores, which the compiler must take to overlap them.
            for (int c = (j + 1) & -4; c < n; c += 4) {
                T less[4];
                UNROLLED(k, 4) less[k] = LESS_PRODUCT(row[c + k], factor, tile[j * PITCH + c + k]);
                UNROLLED(k, 4) if (c + k > j) row[c + k] = less[k];
            }
        }
    }
    if (is_used && !i && !first) failed[failed_at + matrix] = has_failed;
    b += b_at + matrix * b_batch + BELOW(source, n) * b_row;
    x += x_at + (matrix * n + i) * m;
    for (int done = 0; done < min(m, (OFFSET)SPAN); done += CHUNK) {
        OFFSET column = first + done;
        T own[CHUNK];
        UNROLLED(c, CHUNK) own[c] = b[BELOW(column + c, m) * b_column];
        for (int is_upper = 0; is_upper < 2; is_upper++) xp_solve_tile(row, known[team], own, i, n, is_upper);
        UNROLLED(c, CHUNK) if (is_used && column + c < m) x[column + c] = own[c];
    }
}

#elif JOB == 'P'

// From here on, w is a batch of `columns` columns of n elements: the matrix, then the right sides.
#define TAKE_MATRIX \
    OFFSET matrix = get_group_id(0); \
    int width = min(n - start, (OFFSET)SIDE); \
    w += w_at + matrix * columns * n + start; \
    pivots += pivots_at + matrix * SIDE
#define ROWS 4
#define FAN (GROUP < 64 ? 4 : 16)

// One work-group factorizes SIDE columns in Crout's order, in which each element is written once
// or twice, because they need not fit local memory. `pivots` gets the rows that were exchanged.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void xp_panel(
    ARRAY(T, w), ARRAY(int, pivots), ARRAY(T, diagonal), ARRAY(uchar, failed),
    OFFSET n, OFFSET columns, OFFSET start
) {
    local T upper[SIDE][PITCH], rising[SIDE];
    local R merits[GROUP + FAN];
    local int places[GROUP + FAN];
    TAKE_MATRIX;
    w += start * n;
    int id = get_local_id(0), height = n - start;
    bool has_failed = false;
    for (int j = 0; j < width; j++) {
        global T *column = w + j * n;
        int best = j;
        R most = -1;
        for (int top = id; top < height; top += ROWS * GROUP) {
            T sums[ROWS];
            int rows[ROWS];
            UNROLLED(k, ROWS) {
                rows[k] = BELOW(top + k * GROUP, height);
                sums[k] = top + k * GROUP < height ? column[rows[k]] : 0;
            }
            _Pragma("unroll 8") for (int s = 0; s < j; s++) UNROLLED(k, ROWS)
                sums[k] = LESS_PRODUCT(sums[k], w[s * n + rows[k]], upper[s][j]);
            UNROLLED(k, ROWS) if (top + k * GROUP < height && rows[k] >= j) {
                R merit = xp_merit(column[rows[k]] = sums[k]);
                best = merit > most ? rows[k] : best;
                most = merit > most ? merit : most;
            }
        }
        merits[id] = most;
        places[id] = best;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
#define CONSIDER(at) if (merits[at] > most) most = merits[at], best = places[at]
        if (id < FAN) {
            UNROLLED(k, GROUP / FAN) CONSIDER(id + k * FAN);
            merits[GROUP + id] = most;
            places[GROUP + id] = best;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        most = -1;
        UNROLLED(k, FAN) CONSIDER(GROUP + k);
        has_failed |= most == 0;
        if (id < width) {
            T sinking = w[id * n + j];
            rising[id] = w[id * n + best];
            w[id * n + best] = sinking;
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        T pivot = rising[j];
        if (id < width) {
            T sum = rising[id];
            if (id > j) _Pragma("unroll 4") for (int s = 0; s < j; s++) sum = LESS_PRODUCT(sum, rising[s], upper[s][id]);
            w[id * n + j] = upper[j][id] = sum;
        }
        for (int top = id; top < height && most != 0; top += ROWS * GROUP) {
            T below[ROWS];
#define IF_BELOW(k) if (top + k * GROUP > j && top + k * GROUP < height)
            UNROLLED(k, ROWS) IF_BELOW(k) below[k] = column[top + k * GROUP];
            UNROLLED(k, ROWS) IF_BELOW(k) column[top + k * GROUP] = DIVIDE(below[k], pivot);
        }
        if (!id) {
            pivots[j] = best;
            diagonal[diagonal_at + matrix * n + start + j] = best == j ? pivot : -pivot;
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    }
    if (!id && (has_failed || !start)) failed[failed_at + matrix] = has_failed;
}

// For the columns from `first` on, solves the SIDE rows from `start` with a triangle of the tile on
// the diagonal. Before the lower one, it makes the panel's exchanges of rows.
kernel IN_TEAMS void xp_substitute(
    ARRAY(T, w), ARRAY(const int, pivots), OFFSET n, OFFSET columns, OFFSET start, OFFSET first, OFFSET is_upper
) {
    local T tile[SIDE * PITCH], known[TEAMS][2 * CHUNK];
    local int exchanged[SIDE];
    TAKE_PLACE;
    TAKE_MATRIX;
    for (int c = team; c < width; c += TEAMS) tile[i * PITCH + c] = w[(start + c) * n + BELOW(i, width)];
    if (!team) exchanged[i] = is_upper || i >= width ? i : pivots[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    // Row i, and the row below the tile that it was the last to be exchanged with, come from these.
    int far = exchanged[i], source = i, far_source = far;
    for (int s = width - 1; s >= 0; s--) {
        int other = exchanged[s];
        far = s > i && other == far ? 0 : far;
        source = source == s ? other : source == other ? s : source;
        far_source = far_source == s ? other : far_source == other ? s : far_source;
    }
    first += (get_group_id(1) * TEAMS + team) * CHUNK;
    w += first * n;
    T own[CHUNK], sinking[CHUNK];
    UNROLLED(c, CHUNK) {
        own[c] = sinking[c] = 0;
        if (i < width && first + c < columns) own[c] = w[c * n + source], sinking[c] = w[c * n + far_source];
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    xp_solve_tile(tile + i * PITCH, known[team], own, i, width, is_upper);
    UNROLLED(c, CHUNK) if (i < width && first + c < columns) {
        w[c * n + i] = own[c];
        if (far >= width) w[c * n + far] = sinking[c];
    }
}

#elif JOB == 'D'

// The product of each diagonal, with the exponent kept apart so that nothing overflows on the way.
kernel void xp_determinant(
    ARRAY(const T, diagonal), ARRAY(T, product), ARRAY(T, sign), ARRAY(R, logarithm), OFFSET count, OFFSET n
) {
    OFFSET matrix = get_global_id(0);
    if (matrix >= count) return;
    T fraction = AS_T(1);
    int exponent = 0;
    for (OFFSET j = 0; j < n; j++) {
        T pivot = diagonal[diagonal_at + matrix * n + j];
        int own, joint;
        frexp(SIZE(pivot), &own);
        fraction = MULTIPLY(fraction, SCALED(pivot, -own));
        frexp(SIZE(fraction), &joint);
        fraction = SCALED(fraction, -joint);
        exponent += own + joint;
    }
    R size = ABSOLUTE(fraction);
    product[product_at + matrix] = size == 0 ? 0 : SCALED(fraction, clamp(exponent, -9999, 9999));
    sign[sign_at + matrix] = size == 0 ? 0 : IS_COMPLEX ? fraction / size : AS_T(REAL_PART(fraction) < 0 ? -1 : 1);
    logarithm[logarithm_at + matrix] = log(2 * size) + (exponent - 1) * LOG_2;
}

#endif

#if IS_BLOCKED

// c -= a @ b, in place, for a short inner axis. All three are parts of matrices whose lines have n
// elements, and start at `_from`. For Cholesky's factor b is a's adjoint, and c a lower triangle.
#define IS_HERMITIAN (JOB == 'C')
#define TILE (4 * EDGE)

kernel __attribute__((reqd_work_group_size(EDGE * EDGE, 1, 1))) void xp_update(
    ARRAY(T, c), ARRAY(const T, a), OFFSET c_from, OFFSET a_from, OFFSET b_from,
    OFFSET n, OFFSET lines, OFFSET height, OFFSET width, OFFSET depth
) {
    local T a_slice[SLICE][TILE + 1], b_slice[SLICE][TILE + 1];
    int id = get_local_id(0), x = id % EDGE, y = id / EDGE;
    OFFSET across = (width + TILE - 1) / TILE, matrix = (uint)get_group_id(0) / (uint)across;
    OFFSET left = (get_group_id(0) - matrix * across) * TILE, top = get_group_id(1) * TILE;
    int rows = min(height - top, (OFFSET)TILE), columns = min(width - left, (OFFSET)TILE);
    if (IS_HERMITIAN && left > top) rows = depth = 0;
    global const T *b = a + a_at + matrix * lines * n + b_from + left * (IS_HERMITIAN ? n : 1);
    a += a_at + (matrix * lines + top) * n + a_from;
    c += c_at + (matrix * lines + top + y) * n + c_from + left + x;
#define EACH_OWN UNROLLED(i, 4) UNROLLED(j, 4)
    T sums[4][4];
    EACH_OWN sums[i][j] = 0;
    for (int done = 0; done < depth; done += SLICE) {
        UNROLLED(k, SLICE * 4 / EDGE) {
            int at = id + k * EDGE * EDGE, s = at % SLICE, line = at / SLICE;
            T value = a[BELOW(line, rows) * n + BELOW(done + s, depth)];
            a_slice[s][line] = done + s < depth ? value : 0;
            if (!IS_HERMITIAN) s = at / TILE, line = at % TILE;
            int column = BELOW(line, columns), level = BELOW(done + s, depth);
            value = IS_HERMITIAN ? CONJUGATE(b[column * n + level]) : b[level * n + column];
            b_slice[s][line] = done + s < depth ? value : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED(s, SLICE) EACH_OWN
            sums[i][j] = LESS_PRODUCT(sums[i][j], b_slice[s][x + j * EDGE], a_slice[s][y + i * EDGE]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#define IF_INSIDE if (y + i * EDGE < rows && x + j * EDGE < columns)
    EACH_OWN IF_INSIDE sums[i][j] += c[(i * n + j) * EDGE];  // All the loads go before any store.
    EACH_OWN IF_INSIDE c[(i * n + j) * EDGE] = sums[i][j];
}

#endif
