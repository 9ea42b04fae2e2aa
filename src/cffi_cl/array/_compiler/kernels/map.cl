// Elementwise work over columns x rows x outer axes. See rendering.py for what comes before this.

#if LOOPS

// A work-item walks a tile. An output is an input exactly or not at all, so no store can change
// what a later iteration loads. With a RUN of 0, each row of the tile is one run.
kernel void xp_map(PARAMETERS, INDEX width, INDEX height) {
    ENTER(get_global_id(2));
    INDEX left = get_global_id(0) * width, right = min(left + width, columns);
    INDEX top = get_global_id(1) * height, bottom = min(top + height, rows);
    for (INDEX row = top; row < bottom; row++) {
        for (INDEX column = left; column < right; column += RUN) {
            INDEX count = RUN ? min(right - column, (INDEX)RUN) : right - left;
            BEGIN_RUN(row, column, count);
            VECTORIZE
            for (INDEX k = 0; k < count; k++) {
                TAKE_VALUES(k, row, column + k);
                xp_store(ARGUMENTS, row, column + k, values);
            }
            if (!RUN) break;
        }
    }
}

#else

// A work-item takes EACH elements, a work-group apart: across if the group is flat, else down.
// It loads them all before it stores any, so that the loads are in flight together.
#define COLUMN(k) (column + (HEIGHT == 1 ? (k) * WIDTH : 0))
#define ROW(k) (row + (HEIGHT == 1 ? 0 : (k) * HEIGHT))
#define IS_INSIDE(k) (COLUMN(k) < columns && ROW(k) < rows)

kernel __attribute__((reqd_work_group_size(WIDTH, HEIGHT, 1))) void xp_map(PARAMETERS) {
    ENTER(get_global_id(2));
#if EACH == 1
    INDEX column = get_global_id(0), row = get_global_id(1);
#else
    INDEX column = get_group_id(0) * WIDTH * (HEIGHT == 1 ? EACH : 1) + get_local_id(0);
    INDEX row = get_group_id(1) * HEIGHT * (HEIGHT == 1 ? 1 : EACH) + get_local_id(1);
#endif
    if (IS_INSIDE(EACH - 1)) {
        xp_values values[EACH];
        UNROLL for (int k = 0; k < EACH; k++)
            SET_VALUES(values[k], xp_compute(ARGUMENTS, ROW(k), COLUMN(k)));
        UNROLL for (int k = 0; k < EACH; k++) xp_store(ARGUMENTS, ROW(k), COLUMN(k), &values[k]);
    } else {
        #pragma unroll 1
        for (int k = 0; k < EACH - 1 && IS_INSIDE(k); k++) {
            xp_values values = xp_compute(ARGUMENTS, ROW(k), COLUMN(k));
            xp_store(ARGUMENTS, ROW(k), COLUMN(k), &values);
        }
    }
}

#endif
