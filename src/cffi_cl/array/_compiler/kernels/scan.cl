// The inclusive scan of each chunk of each row, in order. Follows tasks.cl.
// xp_carry gives the total of the chunks before. With TOTALS, only each chunk's total is emitted.
// Sums restart in each block and are then added to what came before, which keeps them accurate.

#if IS_CPU

#define BLOCK 64
#define EACH_LANE for (INDEX lane = 0; lane < (ACROSS ? bottom - top : 1); lane++)

// LANES rows advance together: many if rows are closer together than columns, and else one.
kernel void xp_scan(PARAMETERS, INDEX span, INDEX height) {
    TAKE_TASK;
    xp_total carry[LANES], blocks[LANES], before[LANES], running[LANES];
    for (; top < bottom; top += LANES) {
        EACH_LANE {
            carry[lane] = chunk ? xp_carry(ARGUMENTS, top + lane, chunk - 1) : xp_neutral();
            blocks[lane] = xp_neutral();
        }
        for (INDEX start = left; start < right; start += BLOCK) {
            EACH_LANE {
                before[lane] = xp_combine(carry[lane], blocks[lane]);
                running[lane] = xp_neutral();
            }
            for (INDEX column = start; column < min(start + BLOCK, right); column++) {
                VECTORIZE
                EACH_LANE {
                    INDEX row = top + lane;
                    running[lane] = xp_combine(running[lane], xp_step(ARGUMENTS, row, column));
                    xp_total total = xp_combine(before[lane], running[lane]);
                    if (!TOTALS) xp_emit(ARGUMENTS, row, column, total);
                }
            }
            EACH_LANE blocks[lane] = xp_combine(blocks[lane], running[lane]);
        }
        if (TOTALS) EACH_LANE xp_emit(ARGUMENTS, top + lane, chunk, blocks[lane]);
    }
}

#else

// A team moves a block through local memory, so that global accesses are side by side while each
// work-item scans EACH neighbours. EACH is odd, which spreads those over the banks.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void xp_scan(PARAMETERS, TASKS) {
    local xp_total terms[GROUP * EACH], totals[2][GROUP];
    TAKE_TASK;
    INDEX row = tier;
    int block = (item - lane) * EACH, own = item * EACH;
    xp_total before = chunk ? xp_carry(ARGUMENTS, row, chunk - 1) : xp_neutral();
    for (INDEX done = 0; done < span; done += team * EACH) {
        INDEX column = left + done + lane;
        xp_total loaded[EACH];
        #pragma unroll
        for (int k = 0; k < EACH; k++)
            loaded[k] = column + k * team < right
                ? xp_step(ARGUMENTS, row, column + k * team) : xp_neutral();
        #pragma unroll
        for (int k = 0; k < EACH; k++) terms[block + lane + k * team] = loaded[k];
        barrier(CLK_LOCAL_MEM_FENCE);

        xp_total running[EACH];
        running[0] = terms[own];
        #pragma unroll
        for (int k = 1; k < EACH; k++) running[k] = xp_combine(running[k - 1], terms[own + k]);
        // Each step reads one half of `totals`, and writes the other with runs four times as long.
        int side = 0;
        xp_total total = totals[side][item] = running[EACH - 1];
        for (int gap = 1; gap < team; gap *= 4) {
            barrier(CLK_LOCAL_MEM_FENCE);
            #pragma unroll
            for (int k = 1; k < 4; k++)
                if (lane >= k * gap) total = xp_combine(totals[side][item - k * gap], total);
            side ^= 1;
            totals[side][item] = total;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        xp_total earlier = lane ? totals[side][item - 1] : xp_neutral();
        #pragma unroll
        for (int k = 0; k < EACH; k++)
            terms[own + k] = xp_combine(before, xp_combine(earlier, running[k]));
        before = xp_combine(before, totals[side][item - lane + team - 1]);
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int k = 0; k < EACH; k++)
            if (!TOTALS && column + k * team < right)
                xp_emit(ARGUMENTS, row, column + k * team, terms[block + lane + k * team]);
    }
    if (TOTALS && has_task && lane == 0) xp_emit(ARGUMENTS, row, chunk, before);
}

#endif
