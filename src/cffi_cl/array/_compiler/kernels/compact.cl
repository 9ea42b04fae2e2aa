// For a CPU: the values, or with IS_PLACES their places, at which a mask is not zero. A work-item
// takes one chunk of `span`. A scan would branch on each element, which a CPU cannot predict.

#define MASK global const uchar *mask, OFFSET mask_at, OFFSET length, OFFSET span
#define COUNTS global OFFSET *counts, OFFSET counts_at

kernel void xp_count(MASK, COUNTS) {
    OFFSET chunk = get_global_id(0), left = chunk * span, right = min(left + span, length);
    uint count = 0;
    for (OFFSET at = left; at < right; at++) count += mask[mask_at + at] != 0;
    counts[counts_at + chunk] = count;
}

// Every value is stored, and the next overwrites one that is not kept. The last is a kept one.
kernel void xp_compact(MASK, COUNTS, global const T *values, OFFSET values_at, OFFSET first,
                       OFFSET stride, global T *result, OFFSET result_at, OFFSET room) {
    OFFSET chunk = get_global_id(0), place = 0;
    for (OFFSET earlier = 0; earlier < chunk; earlier++) place += counts[counts_at + earlier];
    OFFSET end = min(place + counts[counts_at + chunk], room);
    OFFSET right = min((chunk + 1) * span, length);
    for (OFFSET at = chunk * span; place < end && at < right; at++) {
        OFFSET from = first + at * stride;
        result[result_at + place] = IS_PLACES ? (T)from : values[values_at + from];
        place += mask[mask_at + at] != 0;
    }
}
