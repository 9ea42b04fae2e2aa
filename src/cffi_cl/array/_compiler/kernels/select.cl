// Finds the keys of some ranks in each of some rows, a byte in each pass, from the highest down.
// A key is the bits of a number, as the unsigned type KEY. For each row and rank, `found` has the
// bytes so far, at first 0, and `ranks` the rank among the keys that begin with those.

#define SIGN ((KEY)1 << (8 * sizeof(KEY) - 1))
#define DIGITS 256
#define SEARCH OFFSET shift, global KEY *found, OFFSET found_at, global uint *counts, OFFSET counts_at

// A code orders as its key's value does, with NaNs last. Unlike a sort's, it can be undone.
#if INFINITE
#define CODE(key) (KEY)(((key) & ~SIGN) > INFINITE ? ~(KEY)0 : (key) & SIGN ? ~(key) : (key) | SIGN)
#define KEY_OF(code) ((code) & SIGN ? (code) ^ SIGN : ~(code))
#else
#define CODE(key) (KEY)((key) ^ (IS_SIGNED ? SIGN : 0))
#define KEY_OF CODE
#endif

// A work-group takes one chunk of one row, for one rank. Neighbours read the same chunk.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void xp_count(
    SEARCH, global const KEY *keys, OFFSET keys_at, OFFSET length, OFFSET span, OFFSET chunks,
    OFFSET wanted
) {
    local uint seen[DIGITS];
    OFFSET group = get_group_id(0), row = group / wanted / chunks;
    OFFSET start = group / wanted % chunks * span, target = row * wanted + group % wanted;
    int item = get_local_id(0), count = min(span, length - start), low = shift;
    KEY prefix = found[target] >> low >> 8;
    keys += keys_at + row * length + start;
    for (int digit = item; digit < DIGITS; digit += GROUP) seen[digit] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int first = item; first < count; first += 8 * GROUP) {
        KEY own[8];
        #pragma unroll
        for (int k = 0; k < 8; k++) own[k] = keys[min(first + k * GROUP, count - 1)];
        #pragma unroll
        for (int k = 0; k < 8; k++) {
            KEY head = CODE(own[k]) >> low;
            if (first + k * GROUP < count && head >> 8 == prefix) atomic_inc(&seen[head & DIGITS - 1]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    counts += counts_at + target * DIGITS;
    for (int digit = item; digit < DIGITS; digit += GROUP)
        if (seen[digit]) atomic_add(&counts[digit], seen[digit]);
}

kernel void xp_pick(SEARCH, global uint *ranks, OFFSET ranks_at) {
    OFFSET target = get_global_id(0);
    counts += counts_at + target * DIGITS;
    uint rank = ranks[target], total = 0, below = 0, digit = 0;
    #pragma unroll 16
    for (int at = 0; at < DIGITS; at++) {
        total += counts[at];
        digit += total <= rank;
        below = total <= rank ? total : below;
    }
    KEY code = found[target] | (KEY)digit << (int)shift;
    found[target] = shift ? code : KEY_OF(code);
    ranks[target] = rank - below;
}
