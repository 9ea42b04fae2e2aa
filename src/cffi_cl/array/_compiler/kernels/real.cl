// Elementwise operations on float and double. See library.py.

T OP(add)(T a, T b) { return a + b; }
T OP(subtract)(T a, T b) { return a - b; }
T OP(multiply)(T a, T b) { return a * b; }
T OP(divide)(T a, T b) { return a / b; }
T OP(square)(T a) { return a * a; }
T OP(negative)(T a) { return -a; }
T OP(reciprocal)(T a) { return 1 / a; }
T OP(absolute)(T a) { return fabs(a); }
T OP(sign)(T a) { return a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a; }
T OP(deg2rad)(T a) { return a * (M_PI / 180); }
T OP(rad2deg)(T a) { return a * (180 / M_PI); }
T OP(radians)(T a) { return OP(deg2rad)(a); }
T OP(degrees)(T a) { return OP(rad2deg)(a); }
T OP(heaviside)(T a, T b) { return a == 0 ? b : a != a ? a : a > 0; }
uchar OP(isinf)(T a) { return fabs(a) == INFINITY; }
uchar OP(isfinite)(T a) { return fabs(a) < INFINITY; }
uchar OP(signbit)(T a) { return signbit(a) != 0; }

T OP(fabs)(T a) { return fabs(a); }
T OP(floor)(T a) { return floor(a); }
T OP(ceil)(T a) { return ceil(a); }
T OP(trunc)(T a) { return trunc(a); }
T OP(rint)(T a) { return rint(a); }
T OP(sqrt)(T a) { return sqrt(a); }
T OP(copysign)(T a, T b) { return copysign(a, b); }
T OP(nextafter)(T a, T b) { return nextafter(a, b); }
T OP(spacing)(T a) { return nextafter(a, (T)(a < 0 ? -INFINITY : INFINITY)) - a; }
T OP(ldexp)(T a, int b) { return ldexp(a, b); }

// The two results of each.
T OP(modf_0)(T a) { return copysign(fabs(a) == INFINITY ? 0 : a - trunc(a), a); }
T OP(modf_1)(T a) { return trunc(a); }
T OP(frexp_0)(T a) {
    int exponent;
    return fabs(a) < INFINITY ? frexp(a, &exponent) : a;
}
int OP(frexp_1)(T a) { return a != 0 && fabs(a) < INFINITY ? ilogb(a) + 1 : 0; }

// Python's: the quotient agrees with a remainder that has the divisor's sign.
T OP(floor_divide)(T a, T b) {
    if (b == 0) return a / b;
    T rest = fmod(a, b);
    T nearly = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    return nearly == 0 ? copysign((T)0, a / b) : floor(nearly) + (nearly - floor(nearly) > 0.5f);
}

T OP(logaddexp)(T a, T b) {
    return a == b ? a + M_LN2 : OP(maximum)(a, b) + log1p(exp(-fabs(a - b)));
}
T OP(logaddexp2)(T a, T b) {
    return a == b ? a + 1 : OP(maximum)(a, b) + log1p(exp2(-fabs(a - b))) * M_LOG2E;
}

ulong OP(to_ulong)(T a) { return a < 0 ? (ulong)(long)a : (ulong)a; }

// A float16 travels as its bits. These two need no extension.
float OP(from_half)(ushort bits) { return vload_half(0, (private const half *)&bits); }
ushort OP(to_half)(T a) {
    ushort bits;
    vstore_half_rte(a, 0, (private half *)&bits);
    return bits;
}
ushort OP(nextafter_half)(ushort a, ushort b) {
    float from = OP(from_half)(a), to = OP(from_half)(b);
    if (from != from || to != to) return 0x7e00;
    if (from == to) return b;
    if (from == 0) return (b & 0x8000) | 1;
    return (from < to) == (from > 0) ? a + 1 : a - 1;
}
