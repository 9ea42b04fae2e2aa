// Elementwise operations on complex numbers, which are pairs T of the real type R. See library.py.
// The inverse functions are Kahan's, from "Branch Cuts for Complex Elementary Functions".

uchar OP(isnan)(T a) { return (a.x != a.x) | (a.y != a.y); }
uchar OP(isinf)(T a) { return REAL(isinf)(a.x) | REAL(isinf)(a.y); }
uchar OP(isfinite)(T a) { return REAL(isfinite)(a.x) & REAL(isfinite)(a.y); }
uchar OP(is_true)(T a) { return fabs(a.x) + fabs(a.y) != 0; }
uchar OP(logical_not)(T a) { return !OP(is_true)(a); }
uchar OP(logical_and)(T a, T b) { return OP(is_true)(a) & OP(is_true)(b); }
uchar OP(logical_or)(T a, T b) { return OP(is_true)(a) | OP(is_true)(b); }
uchar OP(logical_xor)(T a, T b) { return OP(is_true)(a) ^ OP(is_true)(b); }

// Ordered by real part, then by imaginary part.
uchar OP(equal)(T a, T b) { return (a.x == b.x) & (a.y == b.y); }
uchar OP(not_equal)(T a, T b) { return !OP(equal)(a, b); }
uchar OP(less)(T a, T b) { return a.x == b.x ? a.y < b.y : a.x < b.x && a.y == a.y && b.y == b.y; }
uchar OP(less_equal)(T a, T b) { return OP(less)(a, b) | OP(equal)(a, b); }
uchar OP(greater)(T a, T b) { return OP(less)(b, a); }
uchar OP(greater_equal)(T a, T b) { return OP(less_equal)(b, a); }
// The order of a sort: by which parts are NaN, then by the real part, then by the imaginary.
uchar OP(precedes)(T a, T b) {
    int ours = 2 * (a.x != a.x) + (a.y != a.y), theirs = 2 * (b.x != b.x) + (b.y != b.y);
    return ours != theirs ? ours < theirs : a.x < b.x || (!(b.x < a.x) && a.y < b.y);
}
T OP(maximum)(T a, T b) { return OP(isnan)(a) || OP(less_equal)(b, a) ? a : b; }
T OP(minimum)(T a, T b) { return OP(isnan)(a) || OP(less_equal)(a, b) ? a : b; }
T OP(fmax)(T a, T b) { return OP(isnan)(b) || OP(less_equal)(b, a) ? a : b; }
T OP(fmin)(T a, T b) { return OP(isnan)(b) || OP(less_equal)(a, b) ? a : b; }

T OP(add)(T a, T b) { return a + b; }
T OP(subtract)(T a, T b) { return a - b; }
T OP(multiply)(T a, T b) { return (T)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
T OP(square)(T a) { return OP(multiply)(a, a); }
T OP(positive)(T a) { return a; }
T OP(negative)(T a) { return (T)(-a.x, -a.y); }
T OP(conjugate)(T a) { return (T)(a.x, -a.y); }
T OP(rint)(T a) { return rint(a); }
R OP(absolute)(T a) { return hypot(a.x, a.y); }
T OP(times_i)(T a) { return (T)(-a.y, a.x); }
T OP(over_i)(T a) { return (T)(a.y, -a.x); }

// Smith's method, which does not overflow on the way.
T OP(divide)(T a, T b) {
    if (!OP(is_true)(b)) return a / fabs(b);
    if (fabs(b.x) >= fabs(b.y)) {
        R ratio = b.y / b.x;
        return (T)(a.x + a.y * ratio, a.y - a.x * ratio) * (1 / (b.x + b.y * ratio));
    }
    R ratio = b.x / b.y;
    return (T)(a.x * ratio + a.y, a.y * ratio - a.x) * (1 / (b.y + b.x * ratio));
}
T OP(reciprocal)(T a) { return OP(is_true)(a) ? OP(divide)((T)(1, 0), a) : (T)(NAN); }

T OP(sign)(T a) {
    if (REAL(isinf)(a.x)) return REAL(isinf)(a.y) ? (T)(NAN) : (T)(sign(a.x), 0);
    if (REAL(isinf)(a.y)) return (T)(0, sign(a.y));
    return OP(is_true)(a) ? a / OP(absolute)(a) : (T)(0);
}

T OP(sqrt)(T a) {
    if (REAL(isinf)(a.y)) return (T)(INFINITY, a.y);
    R zero = a.y != a.y ? a.y : copysign((R)0, a.y);  // A compiler may take 0 * NaN for 0.
    if (a.x == INFINITY) return (T)(a.x, zero);
    if (a.x == -INFINITY) return (T)(fabs(zero), copysign(a.x, a.y));
    if (!OP(is_true)(a)) return (T)(0, a.y);
    R scale = fmax(fabs(a.x), fabs(a.y)) > 1 ? 0.5f : 0x1p13f;
    T scaled = a * scale * scale;
    R large = sqrt((fabs(scaled.x) + OP(absolute)(scaled)) / 2) / scale;
    R small = fabs(a.y) / (2 * large);
    return a.x < 0 ? (T)(small, copysign(large, a.y)) : (T)(large, copysign(small, a.y));
}

// size * (cos angle, sin angle), each part by a size of its own. A zero factor wins over an
// infinity or a NaN, and an infinite size over an angle that has no cosine, as in C99's Annex G.
T OP(turned)(T size, R angle) {
    T turn = (T)(cos(angle), sin(angle));
    if (REAL(isinf)(size.x) && turn.x != turn.x) return (T)(size.x, NAN);
    return (T)(size.x == 0 ? 0 * sign(size.x) * sign(turn.x) : size.x * turn.x,
               size.y == 0 || angle == 0 ? 0 * sign(size.y) * sign(turn.y) : size.y * turn.y);
}

// In two halves, because the parts can be finite where exp(a.x) is not.
T OP(exp)(T a) {
    if (a.y == 0) return (T)(exp(a.x), a.y);
    if (REAL(isfinite)(a.x) && !REAL(isfinite)(a.y)) return (T)(NAN);
    R root = exp(a.x / 2);
    return OP(turned)((T)(root), a.y) * root;
}
T OP(exp2)(T a) { return OP(exp)(a * M_LN2); }
T OP(expm1)(T a) {
    R half_sine = sin(a.y / 2);
    return (T)(expm1(a.x) * cos(a.y) - 2 * half_sine * half_sine, exp(a.x) * sin(a.y));
}

T OP(log)(T a) {
    R large = fmax(fabs(a.x), fabs(a.y)), small = fmin(fabs(a.x), fabs(a.y));
    R size = large > 2 ? log(OP(absolute)(a / 2)) + M_LN2 : log(OP(absolute)(a));
    if (large > 0.5f && large < 2 && !OP(isnan)(a))
        size = log1p((large - 1) * (large + 1) + small * small) / 2;
    return (T)(size, atan2(a.y, a.x));
}
T OP(log2)(T a) { return OP(log)(a) * M_LOG2E; }
T OP(log10)(T a) { return OP(log)(a) * M_LOG10E; }
T OP(log1p)(T a) { return OP(log)((T)(a.x + 1, a.y)); }

T OP(power)(T a, T b) {
    if (!OP(is_true)(b)) return (T)(1, 0);
    if (!OP(is_true)(a)) return b.x > 0 ? (T)(0) : (T)(NAN);
    if (b.y != 0 || b.x != trunc(b.x) || fabs(b.x) >= 100)
        return OP(exp)(OP(multiply)(b, OP(log)(a)));
    int left = fabs(b.x);
    for (; !(left & 1); left >>= 1) a = OP(square)(a);
    T result = a;
    while (left >>= 1) {
        a = OP(square)(a);
        if (left & 1) result = OP(multiply)(result, a);
    }
    return b.x < 0 ? OP(divide)((T)(1, 0), result) : result;
}
T OP(float_power)(T a, T b) { return OP(power)(a, b); }

T OP(sinh)(T a) {
    if (REAL(isfinite)(a.x) && a.x != 0 && !REAL(isfinite)(a.y)) return (T)(NAN);
    if (REAL(isinf)(a.x) && !REAL(isfinite)(a.y)) return (T)(INFINITY, NAN);
    if (REAL(isfinite)(a.x) && fabs(a.x) > 40)
        return OP(exp)((T)(fabs(a.x) - 1, a.y)) * (T)(sign(a.x), 1) * (M_E / 2);
    return OP(turned)((T)(sinh(a.x), cosh(a.x)), a.y);
}
T OP(cosh)(T a) {
    if (REAL(isfinite)(a.x) && fabs(a.x) > 40) return OP(sinh)(a) * sign(a.x);
    return OP(turned)((T)(cosh(a.x), sinh(a.x)), a.y);
}
T OP(tanh)(T a) {
    if (a.y == 0) return (T)(tanh(a.x), a.y);
    if (!REAL(isfinite)(a.y))
        return REAL(isinf)(a.x) ? (T)(sign(a.x), 0) : (T)(a.x == 0 ? a.x : NAN, NAN);
    if (fabs(a.x) > 22) return (T)(sign(a.x), exp(-2 * fabs(a.x)) * 4 * sin(a.y) * cos(a.y));
    R tangent = tan(a.y), beta = 1 + tangent * tangent, sine = sinh(a.x);
    return (T)(beta * sqrt(1 + sine * sine) * sine, tangent) / (1 + beta * sine * sine);
}
T OP(sin)(T a) { return OP(over_i)(OP(sinh)(OP(times_i)(a))); }
T OP(cos)(T a) { return OP(cosh)(OP(times_i)(a)); }
T OP(tan)(T a) { return OP(over_i)(OP(tanh)(OP(times_i)(a))); }

// Far out, where the products below would overflow, the inverse functions are logarithms.
uchar OP(is_far)(T a) { return fmax(fabs(a.x), fabs(a.y)) > 0x1p30f; }
R OP(log_of_twice)(T a) { return OP(log)(a).x + M_LN2; }

T OP(arcsin)(T a) {
    if (a.x == 0) return (T)(a.x, asinh(a.y));
    if (OP(is_far)(a)) return (T)(atan2(a.x, fabs(a.y)), copysign(OP(log_of_twice)(a), a.y));
    T p = OP(sqrt)((T)(1 - a.x, -a.y)), q = OP(sqrt)((T)(1 + a.x, a.y));
    return (T)(atan2(a.x, p.x * q.x - p.y * q.y), asinh(p.x * q.y - p.y * q.x));
}
T OP(arccos)(T a) {
    if (a.x == 0) return (T)(M_PI / 2, -asinh(a.y));
    if (OP(is_far)(a)) return (T)(atan2(fabs(a.y), a.x), -copysign(OP(log_of_twice)(a), a.y));
    T p = OP(sqrt)((T)(1 - a.x, -a.y)), q = OP(sqrt)((T)(1 + a.x, a.y));
    return (T)(2 * atan2(p.x, q.x), asinh(q.x * p.y - q.y * p.x));
}
T OP(arcsinh)(T a) { return OP(over_i)(OP(arcsin)(OP(times_i)(a))); }
T OP(arccosh)(T a) {
    T angle = OP(arccos)(a);
    return (T)(fabs(angle.y), copysign(angle.x, a.y));
}
T OP(arctanh)(T a) {
    if (a.x == 0) return (T)(a.x, atan(a.y));
    if (OP(isinf)(a)) return (T)(0, a.y != a.y ? a.y : copysign(M_PI / 2, a.y));
    if (OP(is_far)(a) && !OP(isnan)(a)) return OP(reciprocal)(a) + (T)(0, copysign(M_PI / 2, a.y));
    R x = fabs(a.x), gap = hypot(1 - x, a.y);
    R size = gap < 0x1p-30f ? (M_LN2 - log(gap)) / 2 : log1p(4 * x / gap / gap) / 4;
    return (T)(copysign(size, a.x), atan2(2 * a.y, (1 - x) * (1 + x) - a.y * a.y) / 2);
}
T OP(arctan)(T a) { return OP(over_i)(OP(arctanh)(OP(times_i)(a))); }
