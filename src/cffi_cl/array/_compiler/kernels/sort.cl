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
#if !IS_CPU
    #pragma unroll 16  // So that the loads are in flight together.
#endif
    for (int other = 0; other < (int)length; other++) {
        KEY theirs = rank_of(keys[other], flip);
        place += (theirs < rank) | ((theirs == rank) & (other < own));
    }
    sorted[at - own + place] = keys[own];
    if (WITH_ORDER) order[at - own + place] = own;
}

#ifdef NUMBER

// For a sort that is not stable, and gives no order: a NUMBER has 32 bits of a rank above a place.
// For the upper half of a rank, the keys are taken in the order that the lower half has given.
// A work-item takes `span` keys of `height` rows.
kernel void xp_number(SOURCE, OFFSET shift, OFFSET span, OFFSET height, OFFSET rows,
                      global NUMBER *numbers, OFFSET numbers_at,
                      global const NUMBER *earlier, OFFSET earlier_at) {
    OFFSET left = get_global_id(0) * span, right = min(left + span, length);
    OFFSET top = get_global_id(1) * height, bottom = min(top + height, rows);
    keys += keys_at;
    #define NUMBER_EACH(from) for (OFFSET at = left; at < right; at++) \
        numbers[start + at] = (NUMBER)rank_of(keys[start + (from)], flip) >> shift << 32 | at
    for (OFFSET start = top * length; start < bottom * length; start += length)
        if (shift) NUMBER_EACH((uint)earlier[start + at]);
        else NUMBER_EACH(at);
}

#endif

// The rest is a radix sort, a byte in each pass. A work-group takes one chunk of one row.
// `counts` is rows x digits x chunks; summed along each row, it gives the end of every run.
#define TAKE_CHUNK \
    OFFSET chunk = get_group_id(0) % chunks, row = get_group_id(0) / chunks, start = chunk * span; \
    int count = min(span, length - start); \
    keys += keys_at + row * length + start; \
    counts += chunks > 1 ? row * DIGITS * chunks : 0
#define PASS OFFSET shift, OFFSET span, OFFSET chunks
#define SCATTER SOURCE, TARGET, PASS, global const COUNT *counts, OFFSET counts_at, \
    global const COUNT *earlier, OFFSET earlier_at
// A row of one chunk reads no counts, and the first pass no earlier order.
#define RUN_START(digit) ((digit) || chunk ? counts[max((digit) * chunks + chunk - 1, (OFFSET)0)] : 0)
// The order is of the type COUNT until the last pass, which then has no use for the keys.
#define IS_LAST (shift == 8 * sizeof(KEY) - 8)
#define MOVES_KEYS (!WITH_ORDER || !IS_LAST)
#define PUT_ORDER(place, first) \
    if (IS_LAST) order[row * length + (place)] = (first); \
    else ((global COUNT *)order)[row * length + (place)] = (first)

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
        next[0] = 0;
        for (int digit = 1; digit < DIGITS; digit++) next[digit] = next[digit - 1] + seen[digit - 1];
    } else {
        for (int digit = 0; digit < DIGITS; digit++) next[digit] = RUN_START(digit);
    }
    for (int at = 0; at < count; at++) {
        KEY key = keys[at];
        OFFSET place = next[DIGIT(key)]++;
        if (MOVES_KEYS) sorted[row * length + place] = key;
        if (WITH_ORDER) { PUT_ORDER(place, shift ? earlier[row * length + start + at] : start + at); }
    }
}

#else

#define FOR_EACH(k) _Pragma("unroll") for (int k = 0; k < EACH; k++)
#define AT(k) (item + (k) * GROUP)
#define SYNCHRONIZE barrier(CLK_LOCAL_MEM_FENCE)
// Then `counts` is rows x chunks x digits, and each group sums it for itself, which saves launches.
#define IS_FEW (chunks <= FEW_CHUNKS)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void xp_count(SOURCE, PASS, global COUNT *counts, OFFSET counts_at) {
    local uint seen[DIGITS];
    TAKE_CHUNK;
    int item = get_local_id(0);
    KEY own[EACH];
    FOR_EACH(k) own[k] = AT(k) < count ? keys[AT(k)] : 0;
    for (int digit = item; digit < DIGITS; digit += GROUP) seen[digit] = 0;
    SYNCHRONIZE;
    FOR_EACH(k) if (AT(k) < count) atomic_inc(&seen[DIGIT(own[k])]);
    SYNCHRONIZE;
    for (int digit = item; digit < DIGITS; digit += GROUP)
        counts[IS_FEW ? chunk * DIGITS + digit : digit * chunks + chunk] = seen[digit];
}

// A tag is a key's digit above its place in the chunk. It is all that moves while a chunk is sorted.
#define ORIGIN(tag) ((tag) & 0xffff)
// Puts values that are in the chunk's order into that of the tags, a word at a time.
#define FOLLOW_TAGS(type, values) \
    _Pragma("unroll") for (int low = 0; low < 8 * sizeof(type); low += 32) { \
        FOR_EACH(k) tile[AT(k)] = values[k] >> low; \
        SYNCHRONIZE; \
        FOR_EACH(k) \
            values[k] = values[k] & ~((type)~0U << low) | (type)tile[ORIGIN(tags[k])] << low; \
        SYNCHRONIZE; \
    }
#define PLACE(k) (COUNT)(bases[tags[k] >> 16] + AT(k))

// The chunk is first sorted in local memory, four bits at a time, so that the keys of one digit
// are written side by side. Each work-item counts EACH neighbours in 16 counters of its own, two
// to a word, and one scan of all counters gives every tag its place. A ninth word for each
// work-item, like the 17th for each segment, keeps the scan off the same bank.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void xp_scatter(SCATTER) {
    // Unless it is volatile, PoCL 7.1 repeats a load after a barrier, when the tile has changed.
    volatile local uint tile[GROUP * EACH];
    local uint sums[GROUP / 16 * 17];
    local uint segments[GROUP / 16] __attribute__((aligned(16)));
    local union { uint words[9 * GROUP]; ushort halves[18 * GROUP]; } counters;
    local COUNT bases[DIGITS];
    TAKE_CHUNK;
    int item = get_local_id(0);
    KEY own[EACH];
    uint tags[EACH];
    FOR_EACH(k) own[k] = AT(k) < count ? keys[AT(k)] : 0;
    for (int digit = item; digit < DIGITS; digit += GROUP) {
        uint before = 0, total = 0;
        #pragma unroll 8
        for (int other = 0; other < (IS_FEW && chunks > 1 ? (int)chunks : 0); other++) {
            uint seen = counts[other * DIGITS + digit];
            before += other < chunk ? seen : 0;
            total += seen;
        }
        bases[digit] = IS_FEW ? before : RUN_START(digit);
        if (FEW_CHUNKS > 1) counters.words[digit] = total;
    }
    // What lies beyond the chunk's end counts as the last digit, and so stays at the end.
    FOR_EACH(k) tile[AT(k)] = (AT(k) < count ? DIGIT(own[k]) : DIGITS - 1) << 16 | AT(k);
    SYNCHRONIZE;
    for (int digit = item; digit < (IS_FEW && chunks > 1 ? DIGITS : 0); digit += GROUP) {
        uint below = 0;
        for (int lower = 0; lower < digit; lower++) below += counters.words[lower];
        bases[digit] += below;
    }

    // Unrolled, PoCL 7.1 miscompiles it.
    #pragma unroll 1
    for (int low = 16; low < 24; low += 4) {
        SYNCHRONIZE;
        for (int word = 0; word < 9; word++) counters.words[word * GROUP + item] = 0;
        #define COUNTER(k) \
            counters.halves[((tags[k] >> low & 7) * GROUP + item) * 2 + (tags[k] >> low >> 3 & 1)]
        FOR_EACH(k) tags[k] = tile[item * EACH + k];
        FOR_EACH(k) COUNTER(k)++;
        SYNCHRONIZE;

        uint words[9], sum = 0;
        for (int word = 0; word < 9; word++) sum += words[word] = counters.words[item * 9 + word];
        sums[item + item / 16] = sum;
        SYNCHRONIZE;
        if (item < GROUP / 16) {
            uint running = 0;
            for (int at = 0; at < 16; at++) {
                uint next = sums[item * 17 + at];
                sums[item * 17 + at] = running;
                running += next;
            }
            segments[item] = running;
        }
        SYNCHRONIZE;
        uint before = sums[item + item / 16], total = 0;
        for (int segment = 0; segment < GROUP / 16; segment++) {
            if (segment == item / 16) before += total;
            total += segments[segment];
        }
        before += total << 16;
        for (int word = 0; word < 9; word++) {
            counters.words[item * 9 + word] = before;
            before += words[word];
        }
        SYNCHRONIZE;
        FOR_EACH(k) tile[COUNTER(k)++] = tags[k];
    }
    SYNCHRONIZE;

    // The first tag of each digit turns its base into one for places in the tile.
    FOR_EACH(k) {
        tags[k] = tile[AT(k)];
        if (chunks > 1 && (tile[max(AT(k) - 1, 0)] ^ tags[k]) >> 16) bases[tags[k] >> 16] -= AT(k);
    }
    SYNCHRONIZE;
    FOLLOW_TAGS(KEY, own)
#if WITH_ORDER
    COUNT firsts[EACH];
    earlier += row * length + start;
    FOR_EACH(k) firsts[k] = shift && AT(k) < count ? earlier[AT(k)] : (COUNT)start + AT(k);
#endif
    sorted += row * length;
    FOR_EACH(k) if (MOVES_KEYS && AT(k) < count) sorted[PLACE(k)] = own[k];
#if WITH_ORDER
    FOLLOW_TAGS(COUNT, firsts)
    FOR_EACH(k) if (AT(k) < count) { PUT_ORDER(PLACE(k), firsts[k]); }
#endif
}

#endif
