// The inclusive scan of each chunk of each row, in order. Follows tasks.cl.
// xp_carry gives the total of the chunks before. With TOTALS, only each chunk's total is emitted.
// Sums restart in each block and are then added to what came before, which keeps them accurate.

#define CARRY(row) chunk ? xp_carry(ARGUMENTS, row, chunk - 1) : xp_neutral()

#if IS_CPU

#define BLOCK 64
#define EACH_LANE for (INDEX lane = 0; lane < (ACROSS ? bottom - top : 1); lane++)

// LANES rows advance together: many if rows are closer together than columns, and else one.
kernel void xp_scan(PARAMETERS, INDEX span, INDEX height) {
    TAKE_TASK;
    xp_total carry[LANES], blocks[LANES], before[LANES], running[LANES];
    for (; top < bottom; top += LANES) {
        EACH_LANE {
            SET_TOTAL(carry[lane], CARRY(top + lane));
            SET_TOTAL(blocks[lane], xp_neutral());
        }
        for (INDEX start = left; start < right; start += BLOCK) {
            EACH_LANE {
                COMBINE(before[lane], carry[lane], blocks[lane]);
                SET_TOTAL(running[lane], xp_neutral());
            }
            for (INDEX column = start; column < min(start + BLOCK, right); column++) {
                VECTORIZE
                EACH_LANE {
                    INDEX row = top + lane;
                    xp_total term = xp_step(ARGUMENTS, row, column);
                    COMBINE(running[lane], running[lane], term);
                    xp_total total = xp_combine(TOTAL(before[lane]), TOTAL(running[lane]));
                    if (!TOTALS) xp_emit(ARGUMENTS, row, column, TOTAL(total));
                }
            }
            EACH_LANE COMBINE(blocks[lane], blocks[lane], running[lane]);
        }
        if (TOTALS) EACH_LANE xp_emit(ARGUMENTS, top + lane, chunk, TOTAL(blocks[lane]));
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
    xp_total before = CARRY(row);
    for (INDEX done = 0; done < span; done += team * EACH) {
        INDEX column = left + done + lane;
        xp_total loaded[EACH];
        UNROLL for (int k = 0; k < EACH; k++)
            SET_TOTAL(loaded[k], column + k * team < right
                ? xp_step(ARGUMENTS, row, column + k * team) : xp_neutral());
        UNROLL for (int k = 0; k < EACH; k++) COPY(terms[block + lane + k * team], loaded[k]);
        barrier(CLK_LOCAL_MEM_FENCE);

        xp_total running[EACH];
        COPY(running[0], terms[own]);
        UNROLL for (int k = 1; k < EACH; k++) COMBINE(running[k], running[k - 1], terms[own + k]);
        // Each step reads one half of `totals`, and writes the other with runs four times as long.
        int side = 0;
        xp_total total = {TOTAL(running[EACH - 1])};
        COPY(totals[side][item], total);
        for (int gap = 1; gap < team; gap *= 4) {
            barrier(CLK_LOCAL_MEM_FENCE);
            UNROLL for (int k = 1; k < 4; k++)
                if (lane >= k * gap) COMBINE(total, totals[side][item - k * gap], total);
            side ^= 1;
            COPY(totals[side][item], total);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        xp_total earlier = xp_neutral();
        if (lane) COPY(earlier, totals[side][item - 1]);
        UNROLL for (int k = 0; k < EACH; k++) {
            COMBINE(total, earlier, running[k]);
            COMBINE(terms[own + k], before, total);
        }
        COMBINE(before, before, totals[side][item - lane + team - 1]);
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int k = 0; k < EACH; k++)
            if (!TOTALS && column + k * team < right)
                xp_emit(ARGUMENTS, row, column + k * team, TOTAL(terms[block + lane + k * team]));
    }
    if (TOTALS && has_task && lane == 0) xp_emit(ARGUMENTS, row, chunk, TOTAL(before));
}

#endif
