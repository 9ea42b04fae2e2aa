// Costly operations on float and double. Here T may also be a vector of them: a CPU's compiler
// does not vectorise a loop that calls these, so such a loop calls them on a vector at a time.
// ALL() tests each lane of a vector, and EACH() calls a function on each.

T OP(cbrt)(T a) { return cbrt(a); }
T OP(exp)(T a) { return exp(a); }
T OP(exp2)(T a) { return exp2(a); }
T OP(expm1)(T a) { return expm1(a); }
T OP(log)(T a) { return log(a); }
T OP(log2)(T a) { return log2(a); }
T OP(log10)(T a) { return log10(a); }
T OP(log1p)(T a) { return log1p(a); }
T OP(sinh)(T a) { return sinh(a); }
T OP(cosh)(T a) { return cosh(a); }
T OP(tanh)(T a) { return tanh(a); }
T OP(arcsin)(T a) { return asin(a); }
T OP(arccos)(T a) { return acos(a); }
T OP(arctan)(T a) { return atan(a); }
T OP(arcsinh)(T a) { return asinh(a); }
T OP(arccosh)(T a) { return acosh(a); }
T OP(arctanh)(T a) { return atanh(a); }
T OP(arctan2)(T a, T b) { return atan2(a, b); }
T OP(hypot)(T a, T b) { return hypot(a, b); }
T OP(fmod)(T a, T b) { return fmod(a, b); }

// PoCL gets the small lanes of a float vector wrong if another is 2^23 or more.
T OP(sin)(T a) { return ALL(fabs(a) < 0x1p22f) ? sin(a) : EACH(sin); }
T OP(cos)(T a) { return ALL(fabs(a) < 0x1p22f) ? cos(a) : EACH(cos); }
T OP(tan)(T a) { return ALL(fabs(a) < 0x1p22f) ? tan(a) : EACH(tan); }

T OP(float_power)(T a, T b) { return pow(a, b); }
T OP(power)(T a, T b) { return pow(a, b); }
// For one exponent in every lane, with NumPy's shortcuts.
T OP(power_by_number)(T a, T b) {
    if (ALL(b == 2)) return a * a;
    if (ALL(b == (T)0.5f)) return sqrt(a);
    if (ALL(b == -1)) return 1 / a;
    return pow(a, b);
}

// Python's, which has the divisor's sign.
T OP(remainder)(T a, T b) {
    T rest = fmod(a, b);
    return rest == 0 ? copysign((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}
