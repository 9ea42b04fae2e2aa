// Scatter-add: `totals` is rows x size, and zero at first. Its rows add up to the sum of the weights
// at each place, or to the count. Each work-group takes `span` elements, and skips any place that
// is `size` or more.

#define TALLY global const PLACE *places, OFFSET places_at, global const TOTAL *weights, \
    OFFSET weights_at, global TOTAL *totals, OFFSET totals_at, OFFSET length, OFFSET span, \
    OFFSET size, OFFSET rows, OFFSET copies
#define TAKE_SPAN \
    OFFSET start = get_group_id(0) * span; \
    int count = min(span, length - start); \
    places += places_at + start; \
    weights += IS_WEIGHTED ? weights_at + start : 0; \
    totals += get_group_id(0) % rows * size
#if IS_WEIGHTED
#define WEIGHT(at) weights[at]
#else
#define WEIGHT(at) 1
#endif

#if IS_CPU

// Each work-item has a row to itself.
kernel void xp_tally(TALLY) {
    TAKE_SPAN;
    for (int at = 0; at < count; at++) {
        OFFSET place = places[at];
        if (place < size) totals[place] += WEIGHT(at);
    }
}

#else

#if ROOM
#define SPACE volatile local
#else
#define SPACE volatile global
#endif

static inline void add(SPACE TOTAL *total, TOTAL weight) {
    SPACE uint *cell = (SPACE uint *)total;
#if IS_REAL && IS_WIDE
    MERGE(double, ulong, (SPACE ulong *)total, weight, 0.0, taken + held);
#elif IS_REAL
    MERGE(float, uint, cell, weight, 0.0f, taken + held);
#elif IS_WIDE
    // Two halves and a carry need no extension.
    uint low = weight, high = (ulong)weight >> 32;
    high += atomic_add(cell, low) + low < low;
    if (high) atomic_add(cell + 1, high);
#elif IS_WEIGHTED
    atomic_add(cell, weight);
#else
    atomic_inc(cell);
#endif
}

// With ROOM, the group sums in local memory, and then has a row to itself. Neighbouring work-items
// use different copies of a total there, so that few places do not make them queue.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void xp_tally(TALLY) {
    TAKE_SPAN;
    int item = get_local_id(0);
#if ROOM
    local TOTAL cells[ROOM];
    int many = copies;
    for (int at = item; at < size * many; at += GROUP) cells[at] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    #define CELL(place) (cells + (int)(place) * many + (item & many - 1))
#else
    #define CELL(place) (totals + (place))
#endif
    for (int first = item; first < count; first += 4 * GROUP) {
        OFFSET own[4];  // Loaded ahead, so that the loads are in flight together.
        #pragma unroll
        for (int k = 0; k < 4; k++) own[k] = places[min(first + k * GROUP, count - 1)];
        #pragma unroll
        for (int k = 0; k < 4; k++) {
            int at = first + k * GROUP;
            if (at < count && own[k] < size) add(CELL(own[k]), WEIGHT(at));
        }
    }
#if ROOM
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int place = item; place < size; place += GROUP) {
        TOTAL sum = 0;
        for (int copy = 0; copy < many; copy++) sum += cells[place * many + (copy + item & many - 1)];
        totals[place] = sum;
    }
#endif
}

#endif
