// Marks each index whose place a later one has too. A hash table keeps the latest for each place,
// as its position plus 1. The table and the marks are all 0 at first.

#if IS_WIDE
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define WORD ulong
#define REPLACE atom_cmpxchg
#define GOLDEN 0x9E3779B97F4A7C15ul
#else
#define WORD uint
#define REPLACE atomic_cmpxchg
#define GOLDEN 0x9E3779B9u
#endif

static inline OFFSET place_of(OFFSET index, OFFSET extent) {
    return index < 0 ? index + extent : index;
}

// If `slots` is the axis's extent, each place has a slot of its own. Otherwise half stay empty.
kernel void xp_mark_repeats(global const PLACE *indices, OFFSET indices_at, global WORD *table,
                            OFFSET table_at, global uchar *is_repeated, OFFSET is_repeated_at,
                            OFFSET length, OFFSET extent, OFFSET slots) {
    OFFSET at = get_global_id(0);
    if (at >= length) return;
    indices += indices_at;
    OFFSET place = place_of(indices[at], extent);
    WORD slot = place, own = at + 1, expected = 0;
    if (slots != extent) {
        slot = (slot + (WORD)(place >> 16 >> 16)) * GOLDEN;
        slot = mul_hi((slot ^ slot >> 15) * GOLDEN, (WORD)slots);
    }
    for (;;) {
        WORD found = REPLACE(table + slot, expected, own);
        if (found == expected) {
            if (found) is_repeated[found - 1] = 1;
            return;
        }
        if (place_of(indices[found - 1], extent) != place) {
            slot = slot + 1 < slots ? slot + 1 : 0;
        } else if (found > own) {
            is_repeated[at] = 1;
            return;
        } else {
            expected = found;
        }
    }
}
