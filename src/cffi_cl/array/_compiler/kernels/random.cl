// Random numbers. Each element is a function of its position, a draw's number and the seed.
// See library.py.

// Philox4x32-10, from Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".
// Its 128 bits come as two ulongs, and `which` picks one: the compiler merges the two calls.
// Intel's does so only if the rounds are no loop.
XP_INLINE ulong OP(philox)(ulong position, ulong draw, ulong seed, int which) {
    uint a = position, b = position >> 32, c = draw, d = draw >> 32;
    uint first_key = seed, second_key = seed >> 32;
    #define XP_ROUND { \
        ulong left = (ulong)a * 0xD2511F53u, right = (ulong)c * 0xCD9E8D57u; \
        a = (uint)(right >> 32) ^ b ^ first_key; \
        c = (uint)(left >> 32) ^ d ^ second_key; \
        b = right; \
        d = left; \
        first_key += 0x9E3779B9u; \
        second_key += 0xBB67AE85u; \
    }
    XP_ROUND XP_ROUND XP_ROUND XP_ROUND XP_ROUND XP_ROUND XP_ROUND XP_ROUND XP_ROUND XP_ROUND
    return which ? (ulong)d << 32 | c : (ulong)b << 32 | a;
}

// In [0, 1), with every bit of the significand random.
T OP(unit)(ulong bits) {
    return BITS == 32 ? (T)(int)(bits >> 40) * 0x1p-24f : (T)(long)(bits >> 11) * 0x1p-53f;
}

// In (0, 1], from 48 bits or more, so that normal numbers reach 8 deviations.
T OP(above_zero)(ulong bits) {
    return OP(unit)(bits) + (BITS == 32 ? (OP(unit)(bits << 24) + 0x1p-24f) * 0x1p-24f : 0x1p-53f);
}

// cos(2 pi u), for u in [0, 1), as the series of a sine: a CPU's compiler can vectorise that.
XP_INLINE T OP(cos_of_turn)(T u) {
    T x = (fabs(2 * u - 1) - 0.5f) * M_PI, sum = 1;
    #pragma unroll
    for (int k = BITS == 32 ? 12 : 20; k > 0; k -= 2) sum = 1 - sum * (x * x) * ((T)1 / (k * k + k));
    return x * sum;
}

// In [0, most]: the top of the product of 128 bits and the range. The bias is below 2^-64.
ulong OP(up_to)(ulong first, ulong second, ulong most) {
    ulong range = most + 1, middle = first * range;
    return range ? mul_hi(first, range) + (middle + mul_hi(second, range) < middle) : first;
}
