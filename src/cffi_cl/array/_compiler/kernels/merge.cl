// Merges a value into a cell that other work-items are updating too, in no fixed order.
//
// With compare-and-swap, one work-item would succeed while all others on the cell tried again, which
// takes quadratic time. Here a work-item either takes what the cell has and merges it into its own,
// or puts its own there. It is done if that displaced nothing. After a first take and put it chooses
// at random, so that a quarter of all exchanges end a work-item, however many there are.

#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#define EXCHANGE_uint atomic_xchg
#define EXCHANGE_ulong atom_xchg

// WORD is the unsigned type of T's size. `merged` is an expression in `taken` and `held`.
#define MERGE(T, WORD, cell, value, neutral, merged) do { \
    T held = value; \
    WORD nothing = as_##WORD(neutral); \
    uint coin = get_global_id(0) * 0x9E3779B9u + get_global_id(1) * 0x85EBCA6Bu + get_global_id(2); \
    for (int turn = 0;; turn++) { \
        int puts = turn < 2 ? turn : (coin = coin * 1664525u + 1013904223u) >> 31; \
        WORD found = EXCHANGE_##WORD(cell, puts ? as_##WORD(held) : nothing); \
        if (puts && found == nothing) break; \
        T taken = as_##T(found); \
        held = puts ? taken : merged; \
    } \
} while (0)
