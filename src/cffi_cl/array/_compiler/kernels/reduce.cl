// One pass of a reduction: the total of each chunk of each row, in any order. Follows tasks.cl.
// No running total takes more than a few hundred terms, which keeps long sums accurate.

#if IS_CPU

// Adds `count` neighbours to as many running totals, which is what the compiler vectorises,
// unless it has first unrolled the loop.
#define ADD_RUN(top, left, count) { \
    BEGIN_RUN(top, left, count); \
    VECTORIZE _Pragma("clang loop unroll(disable)") \
    for (INDEX k = 0; k < (count); k++) { \
        INDEX at_row = (top) + (ACROSS ? k : 0), at_column = (left) + (ACROSS ? 0 : k); \
        TAKE_VALUES(k, at_row, at_column); \
        xp_store(ARGUMENTS, at_row, at_column, values); \
        SET_LANE(totals, k, xp_combine(LANE(totals, k), TERM(*values))); \
    } \
}

kernel void xp_reduce(PARAMETERS, INDEX span, INDEX height) {
    TAKE_TASK;
    xp_totals totals;
#if ACROSS
    for (INDEX k = 0; k < bottom - top; k++) SET_LANE(totals, k, xp_neutral());
    for (INDEX column = left; column < right; column++) ADD_RUN(top, column, bottom - top)
    for (INDEX k = 0; k < bottom - top; k++) xp_emit(ARGUMENTS, top + k, chunk, LANE(totals, k));
#else
    for (INDEX row = top; row < bottom; row++) {
        if (!MERGES || row == top)
            for (INDEX k = 0; k < LANES; k++) SET_LANE(totals, k, xp_neutral());
        INDEX column = left;
        for (; column + LANES <= right; column += LANES) ADD_RUN(row, column, LANES)
        ADD_RUN(row, column, right - column)
        if (MERGES && row < bottom - 1) continue;
        UNROLL for (int gap = LANES / 2; gap > 0; gap /= 2)
            for (int k = 0; k < gap; k++)
                SET_LANE(totals, k, xp_combine(LANE(totals, k), LANE(totals, k + gap)));
        xp_emit(ARGUMENTS, MERGES ? get_global_id(1) : row, chunk, LANE(totals, 0));
    }
#endif
}

#else

// A team is 2^across work-items wide, and as many rows deep as that leaves.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void xp_reduce(PARAMETERS, TASKS, INDEX height, INDEX across) {
    local xp_total totals[GROUP];
    TAKE_TASK;
    xp_total total = xp_neutral();
    int width = 1 << across;
    INDEX row = MERGES ? tier * height + (lane >> across) : tier;
    for (; row < min((tier + 1) * height, rows); row += team >> across) {
        INDEX column = left + (lane & (width - 1));
        for (; column + (EACH - 1) * width < right; column += EACH * width) {
            xp_values values[EACH];
            UNROLL for (int k = 0; k < EACH; k++)
                SET_VALUES(values[k], xp_compute(ARGUMENTS, row, column + k * width));
            UNROLL for (int k = 0; k < EACH; k++) {
                xp_store(ARGUMENTS, row, column + k * width, &values[k]);
                SET_TOTAL(total, xp_combine(TOTAL(total), TERM(values[k])));
            }
        }
        #pragma unroll (EACH > 4 ? 4 : 1)
        for (; column < right; column += width) {
            xp_total term = xp_step(ARGUMENTS, row, column);
            COMBINE(total, total, term);
        }
        if (!MERGES) break;
    }
    COPY(totals[item], total);
    for (int gap = team / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < gap) COMBINE(totals[item], totals[item], totals[item + gap]);
    }
    if (has_task && lane == 0) xp_emit(ARGUMENTS, tier, chunk, TOTAL(totals[item]));
}

#endif
