// Elementwise operations on integers. See library.py.
// U is T without a sign. W is U widened to 32 bits at least: it wraps, where overflow of a signed
// type is undefined.

T OP(add)(T a, T b) { return (W)a + (W)b; }
T OP(subtract)(T a, T b) { return (W)a - (W)b; }
T OP(multiply)(T a, T b) { return (W)a * (W)b; }
T OP(square)(T a) { return (W)a * (W)a; }
T OP(negative)(T a) { return -(W)a; }
T OP(absolute)(T a) { return a < 0 ? OP(negative)(a) : a; }
// Written as choices, this crashes a driver for 8 bits.
T OP(sign)(T a) { return (a > 0) - (a < 0); }
T OP(reciprocal)(T a) { return OP(absolute)(a) == 1 ? a : 0; }

// Dividing by 0 gives 0, and the least value over -1 wraps. In C both trap.
T OP(fmod)(T a, T b) { return b == 0 || (IS_SIGNED && b == (T)-1) ? 0 : a % b; }
T OP(remainder)(T a, T b) {
    T rest = OP(fmod)(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
T OP(floor_divide)(T a, T b) {
    if (b == 0) return 0;
    if (IS_SIGNED && b == (T)-1) return OP(negative)(a);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

T OP(power)(T a, T b) {
    if (b == 2) return OP(square)(a);
    W result = 1, base = a;
    for (U left = b; left; left >>= 1, base *= base)
        if (left & 1) result *= base;
    return result;
}

T OP(gcd)(T a, T b) {
    U x = OP(absolute)(a), y = OP(absolute)(b);
    while (y) {
        U rest = x % y;
        x = y;
        y = rest;
    }
    return x;
}
T OP(lcm)(T a, T b) {
    U divisor = OP(gcd)(a, b);
    return divisor ? (W)((U)OP(absolute)(a) / divisor) * (W)(U)OP(absolute)(b) : 0;
}

T OP(invert)(T a) { return ~a; }
T OP(bitwise_and)(T a, T b) { return a & b; }
T OP(bitwise_or)(T a, T b) { return a | b; }
T OP(bitwise_xor)(T a, T b) { return a ^ b; }
uchar OP(bitwise_count)(T a) { return popcount((W)(U)OP(absolute)(a)); }

// OpenCL C takes the count modulo the width; NumPy shifts every bit out.
T OP(left_shift)(T a, T b) { return (U)b < BITS ? (W)a << b : 0; }
T OP(right_shift)(T a, T b) { return (U)b < BITS ? a >> b : a < 0 ? -1 : 0; }

// The greatest integer up to `a` that a float holds. In integers, because a compiler may take a
// conversion to float and back for none.
T OP(floor_to_24_bits)(T a) {
    int spare = max(BITS - 24 - (int)clz((U)OP(absolute)(a)), 0);
    return (W)a >> spare << spare;
}

T OP(floor)(T a) { return a; }
T OP(ceil)(T a) { return a; }
T OP(trunc)(T a) { return a; }
uchar OP(isinf)(T a) { return 0; }
uchar OP(isfinite)(T a) { return 1; }
