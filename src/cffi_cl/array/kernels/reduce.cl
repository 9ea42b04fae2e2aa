// One pass of a reduction: the total of each chunk of each row, in any order. Follows tasks.cl.
// No running total takes more than a few hundred terms, which keeps long sums accurate.

#if IS_CPU

// LANES running totals side by side, which is what the compiler turns into vectors.
kernel void xp_reduce(PARAMETERS, INDEX span, INDEX height) {
    TAKE_TASK;
    xp_total totals[LANES];
#if ACROSS
    for (INDEX lane = 0; lane < bottom - top; lane++) totals[lane] = xp_neutral();
    for (INDEX column = left; column < right; column++) {
        VECTORIZE
        for (INDEX lane = 0; lane < bottom - top; lane++)
            totals[lane] = xp_combine(totals[lane], xp_step(ARGUMENTS, top + lane, column));
    }
    for (INDEX row = top; row < bottom; row++) xp_emit(ARGUMENTS, row, chunk, totals[row - top]);
#else
    for (INDEX row = top; row < bottom; row++) {
        for (int lane = 0; lane < LANES; lane++) totals[lane] = xp_neutral();
        INDEX column = left;
        for (; column + LANES <= right; column += LANES) {
            VECTORIZE
            for (int lane = 0; lane < LANES; lane++)
                totals[lane] = xp_combine(totals[lane], xp_step(ARGUMENTS, row, column + lane));
        }
        VECTORIZE
        for (INDEX lane = 0; lane < right - column; lane++)
            totals[lane] = xp_combine(totals[lane], xp_step(ARGUMENTS, row, column + lane));
        #pragma unroll
        for (int gap = LANES / 2; gap > 0; gap /= 2)
            for (int lane = 0; lane < gap; lane++)
                totals[lane] = xp_combine(totals[lane], totals[lane + gap]);
        xp_emit(ARGUMENTS, row, chunk, totals[0]);
    }
#endif
}

#else

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void xp_reduce(PARAMETERS, INDEX span, INDEX chunks, INDEX tasks, int shift) {
    local xp_total totals[GROUP];
    TAKE_TASK;
    xp_total total = xp_neutral();
    INDEX column = left + lane;
    for (; column + (EACH - 1) * team < right; column += EACH * team) {
        xp_values values[EACH];
        #pragma unroll
        for (int k = 0; k < EACH; k++) values[k] = xp_compute(ARGUMENTS, row, column + k * team);
        #pragma unroll
        for (int k = 0; k < EACH; k++) {
            xp_store(ARGUMENTS, row, column + k * team, values[k]);
            total = xp_combine(total, values[k].term);
        }
    }
    #pragma unroll 1
    for (; column < right; column += team) total = xp_combine(total, xp_step(ARGUMENTS, row, column));
    totals[item] = total;
    for (int gap = team / 2; gap > 0; gap /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lane < gap) totals[item] = xp_combine(totals[item], totals[item + gap]);
    }
    if (has_task && lane == 0) xp_emit(ARGUMENTS, row, chunk, totals[item]);
}

#endif
