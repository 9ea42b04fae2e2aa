// Stable sorts of contiguous rows. A key is the bits of a number, as the unsigned type KEY.
// With WITH_ORDER, each key's first place in its row travels with it.

#define SIGN ((KEY)1 << (8 * sizeof(KEY) - 1))
#define DIGITS 256

// A number that orders as the key's value does: the zeros are equal, and NaNs come last.
static inline KEY rank_of(KEY key, KEY flip) {
#if INFINITE
    KEY size = key & ~SIGN;
    KEY rank = size > INFINITE ? ~(KEY)0 : key & SIGN ? SIGN - size : SIGN + size;
    return rank ^ flip;
#else
    return key ^ flip ^ (IS_SIGNED ? SIGN : 0);
#endif
}

#define DIGIT(key) ((int)(rank_of(key, flip) >> (int)shift) & (DIGITS - 1))

#define SOURCE global const KEY *keys, OFFSET keys_at, OFFSET length, KEY flip
#define TARGET global KEY *sorted, OFFSET sorted_at, global OFFSET *order, OFFSET order_at

// For short rows: a key's place is the number of keys that come before it.
kernel void xp_place(SOURCE, TARGET, OFFSET count) {
    OFFSET at = get_global_id(0);
    if (at >= count) return;
    int own = at % length, place = 0;
    keys += keys_at + at - own;
    KEY rank = rank_of(keys[own], flip);
    for (int other = 0; other < (int)length; other++) {
        KEY theirs = rank_of(keys[other], flip);
        place += (theirs < rank) | ((theirs == rank) & (other < own));
    }
    sorted[at - own + place] = keys[own];
    if (WITH_ORDER) order[at - own + place] = own;
}

// The rest is a radix sort, a byte in each pass. A work-group takes one chunk of one row.
// `counts` is rows x digits x chunks; summed along each row, it gives the end of every run.
#define TAKE_CHUNK \
    OFFSET chunk = get_group_id(0) % chunks, row = get_group_id(0) / chunks, start = chunk * span; \
    int count = min(span, length - start); \
    keys += keys_at + row * length + start; \
    counts += chunks > 1 ? row * DIGITS * chunks : 0
#define PASS OFFSET shift, OFFSET span, OFFSET chunks
#define SCATTER SOURCE, TARGET, PASS, global const COUNT *counts, OFFSET counts_at, \
    global const OFFSET *earlier, OFFSET earlier_at
// A row of one chunk reads no counts, and the first pass no earlier order.
#define RUN_START(digit) ((digit) || chunk ? counts[max((digit) * chunks + chunk - 1, (OFFSET)0)] : 0)
#define FIRST_PLACE(at) (shift ? earlier[row * length + start + (at)] : start + (at))

#if IS_CPU

kernel void xp_count(SOURCE, PASS, global COUNT *counts, OFFSET counts_at) {
    TAKE_CHUNK;
    uint seen[DIGITS] = {0};
    for (int at = 0; at < count; at++) seen[DIGIT(keys[at])]++;
    for (int digit = 0; digit < DIGITS; digit++) counts[digit * chunks + chunk] = seen[digit];
}

kernel void xp_scatter(SCATTER) {
    TAKE_CHUNK;
    OFFSET next[DIGITS];
    if (chunks == 1) {
        uint seen[DIGITS] = {0};
        for (int at = 0; at < count; at++) seen[DIGIT(keys[at])]++;
        next[0] = row * length;
        for (int digit = 1; digit < DIGITS; digit++) next[digit] = next[digit - 1] + seen[digit - 1];
    } else {
        for (int digit = 0; digit < DIGITS; digit++) next[digit] = row * length + RUN_START(digit);
    }
    for (int at = 0; at < count; at++) {
        KEY key = keys[at];
        OFFSET place = next[DIGIT(key)]++;
        sorted[place] = key;
        if (WITH_ORDER) order[place] = FIRST_PLACE(at);
    }
}

#else

#define FOR_EACH(k) _Pragma("unroll") for (int k = 0; k < EACH; k++)
#define SYNCHRONIZE barrier(CLK_LOCAL_MEM_FENCE)
// Then `counts` is rows x chunks x digits, and each group sums it for itself, which saves launches.
#define IS_FEW (chunks <= FEW_CHUNKS)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void xp_count(SOURCE, PASS, global COUNT *counts, OFFSET counts_at) {
    local uint seen[DIGITS];
    TAKE_CHUNK;
    int item = get_local_id(0);
    KEY own[EACH];
    FOR_EACH(k) own[k] = item + k * GROUP < count ? keys[item + k * GROUP] : 0;
    for (int digit = item; digit < DIGITS; digit += GROUP) seen[digit] = 0;
    SYNCHRONIZE;
    FOR_EACH(k) if (item + k * GROUP < count) atomic_inc(&seen[DIGIT(own[k])]);
    SYNCHRONIZE;
    for (int digit = item; digit < DIGITS; digit += GROUP)
        counts[IS_FEW ? chunk * DIGITS + digit : digit * chunks + chunk] = seen[digit];
}

// The chunk is first sorted in local memory, four bits at a time, so that the keys of one digit
// are written side by side. Each work-item counts EACH neighbours in 16 counters of its own, two
// to a word, and one scan of all counters gives every key its place. A ninth word for each
// work-item, like the 17th for each segment, keeps the scan off the same bank.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void xp_scatter(SCATTER) {
    local KEY tile[GROUP * EACH];
    local ushort origins[WITH_ORDER ? GROUP * EACH : 1];
    local uint counters[9 * GROUP], sums[GROUP / 16 * 17];
    local COUNT bases[DIGITS];
    TAKE_CHUNK;
    int item = get_local_id(0), first = item * EACH;
    KEY own[EACH];
    FOR_EACH(k) own[k] = item + k * GROUP < count ? keys[item + k * GROUP] : 0;
    for (int digit = item; digit < DIGITS; digit += GROUP) {
        uint before = 0, total = 0;
        #pragma unroll 8
        for (int other = 0; other < (IS_FEW && chunks > 1 ? (int)chunks : 0); other++) {
            uint seen = counts[other * DIGITS + digit];
            before += other < chunk ? seen : 0;
            total += seen;
        }
        bases[digit] = IS_FEW ? before : RUN_START(digit);
        if (FEW_CHUNKS > 1) counters[digit] = total;
    }
    FOR_EACH(k) tile[item + k * GROUP] = own[k];
    SYNCHRONIZE;
    for (int digit = item; digit < (IS_FEW && chunks > 1 ? DIGITS : 0); digit += GROUP) {
        uint below = 0;
        for (int lower = 0; lower < digit; lower++) below += counters[lower];
        bases[digit] += below;
    }

    // Unrolled, PoCL 7.1 miscompiles it.
    #pragma unroll 1
    for (int low = 0; low < 8; low += 4) {
        SYNCHRONIZE;
        ushort origin[EACH];
        int place[EACH];
        for (int word = 0; word < 9; word++) counters[word * GROUP + item] = 0;
        // What lies beyond the chunk's end counts as the last digit, and so stays at the end.
        #define NIBBLE(k) (first + (k) < count ? DIGIT(own[k]) >> low & 15 : 15)
        #define COUNTER(k) counters[(NIBBLE(k) & 7) * GROUP + item]
        #define HALF_OF(word, k) ((word) >> (NIBBLE(k) & 8) * 2 & 0xffff)
        FOR_EACH(k) {
            own[k] = tile[first + k];
            if (WITH_ORDER) origin[k] = low ? origins[first + k] : first + k;
            uint word = COUNTER(k);
            place[k] = HALF_OF(word, k);
            COUNTER(k) = word + (1 << (NIBBLE(k) & 8) * 2);
        }
        SYNCHRONIZE;

        uint words[9], sum = 0;
        for (int word = 0; word < 9; word++) sum += words[word] = counters[item * 9 + word];
        sums[item + item / 16] = sum;
        SYNCHRONIZE;
        if (item < GROUP / 16) {
            uint running = 0;
            for (int at = 0; at < 16; at++) {
                uint next = sums[item * 17 + at];
                sums[item * 17 + at] = running;
                running += next;
            }
            sums[item * 17 + 16] = running;
        }
        SYNCHRONIZE;
        uint before = sums[item + item / 16], total = 0;
        for (int segment = 0; segment < GROUP / 16; segment++) {
            if (segment == item / 16) before += total;
            total += sums[segment * 17 + 16];
        }
        before += total << 16;
        for (int word = 0; word < 9; word++) {
            counters[item * 9 + word] = before;
            before += words[word];
        }
        SYNCHRONIZE;

        FOR_EACH(k) {
            int to = place[k] + HALF_OF(COUNTER(k), k);
            tile[to] = own[k];
            if (WITH_ORDER) origins[to] = origin[k];
        }
    }
    SYNCHRONIZE;

    // The first key of each digit turns its base into one for places in the tile.
    FOR_EACH(k) {
        int at = item + k * GROUP;
        own[k] = tile[at];
        bool is_first = chunks > 1 && at < count && at && DIGIT(tile[at - 1]) != DIGIT(own[k]);
        if (is_first) bases[DIGIT(own[k])] -= at;
    }
    SYNCHRONIZE;
    FOR_EACH(k) {
        int at = item + k * GROUP;
        if (at < count) {
            OFFSET place = row * length + (COUNT)(bases[DIGIT(own[k])] + at);
            sorted[place] = own[k];
            if (WITH_ORDER) order[place] = FIRST_PLACE(origins[at]);
        }
    }
}

#endif
