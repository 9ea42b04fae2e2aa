// One pass of a reduction: the total of each chunk of each row, in any order. Follows tasks.cl.
// No running total takes more than a few hundred terms, which keeps long sums accurate.

#if IS_CPU

// Adds `count` neighbours to as many running totals, which is what the compiler vectorises.
#define ADD_RUN(top, left, count) { \
    BEGIN_RUN(top, left, count); \
    VECTORIZE for (INDEX k = 0; k < (count); k++) { \
        INDEX at_row = (top) + (ACROSS ? k : 0), at_column = (left) + (ACROSS ? 0 : k); \
        xp_values values = VALUES(k, at_row, at_column); \
        xp_store(ARGUMENTS, at_row, at_column, values); \
        xp_put(&totals, k, xp_combine(xp_get(&totals, k), values.term)); \
    } \
}

kernel void xp_reduce(PARAMETERS, INDEX span, INDEX height) {
    TAKE_TASK;
    xp_totals totals;
#if ACROSS
    for (INDEX k = 0; k < bottom - top; k++) xp_put(&totals, k, xp_neutral());
    for (INDEX column = left; column < right; column++) ADD_RUN(top, column, bottom - top)
    for (INDEX k = 0; k < bottom - top; k++) xp_emit(ARGUMENTS, top + k, chunk, xp_get(&totals, k));
#else
    for (INDEX row = top; row < bottom; row++) {
        if (!MERGES || row == top)
            for (INDEX k = 0; k < LANES; k++) xp_put(&totals, k, xp_neutral());
        INDEX column = left;
        for (; column + LANES <= right; column += LANES) ADD_RUN(row, column, LANES)
        ADD_RUN(row, column, right - column)
        if (MERGES && row < bottom - 1) continue;
        #pragma unroll
        for (int gap = LANES / 2; gap > 0; gap /= 2)
            for (int k = 0; k < gap; k++)
                xp_put(&totals, k, xp_combine(xp_get(&totals, k), xp_get(&totals, k + gap)));
        xp_emit(ARGUMENTS, MERGES ? get_global_id(1) : row, chunk, xp_get(&totals, 0));
    }
#endif
}

#else

// A team is 2^across work-items wide, and as many rows deep as that leaves.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void xp_reduce(PARAMETERS, TASKS, INDEX height, int across) {
    local xp_total totals[GROUP];
    TAKE_TASK;
    xp_total total = xp_neutral();
    int width = 1 << across;
    INDEX row = MERGES ? tier * height + (lane >> across) : tier;
    for (; row < min((tier + 1) * height, rows); row += team >> across) {
        INDEX column = left + (lane & (width - 1));
        for (; column + (EACH - 1) * width < right; column += EACH * width) {
            xp_values values[EACH];
            #pragma unroll
            for (int k = 0; k < EACH; k++) values[k] = xp_compute(ARGUMENTS, row, column + k * width);
            #pragma unroll
            for (int k = 0; k < EACH; k++) {
                xp_store(ARGUMENTS, row, column + k * width, values[k]);
                total = xp_combine(total, values[k].term);
            }
        }
        #pragma unroll (EACH > 4 ? 4 : 1)
        for (; column < right; column += width)
            total = xp_combine(total, xp_step(ARGUMENTS, row, column));
        if (!MERGES) break;
    }
    totals[item] = total;
    for (int gap = team / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < gap) totals[item] = xp_combine(totals[item], totals[item + gap]);
    }
    if (has_task && lane == 0) xp_emit(ARGUMENTS, tier, chunk, totals[item]);
}

#endif
