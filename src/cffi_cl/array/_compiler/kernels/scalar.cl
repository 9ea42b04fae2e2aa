// Elementwise operations that read the same for bools, integers and reals. See library.py.

uchar OP(equal)(T a, T b) { return a == b; }
uchar OP(not_equal)(T a, T b) { return a != b; }
uchar OP(less)(T a, T b) { return a < b; }
uchar OP(less_equal)(T a, T b) { return a <= b; }
uchar OP(greater)(T a, T b) { return a > b; }
uchar OP(greater_equal)(T a, T b) { return a >= b; }

uchar OP(is_true)(T a) { return a != 0; }
uchar OP(logical_not)(T a) { return a == 0; }
uchar OP(logical_and)(T a, T b) { return (a != 0) & (b != 0); }
uchar OP(logical_or)(T a, T b) { return (a != 0) | (b != 0); }
uchar OP(logical_xor)(T a, T b) { return (a != 0) ^ (b != 0); }

uchar OP(isnan)(T a) { return a != a; }
T OP(positive)(T a) { return a; }
T OP(conjugate)(T a) { return a; }

// The first two keep a NaN, and the others drop it.
T OP(maximum)(T a, T b) { return (a >= b) | (a != a) ? a : b; }
T OP(minimum)(T a, T b) { return (a <= b) | (a != a) ? a : b; }
T OP(fmax)(T a, T b) { return (a >= b) | (b != b) ? a : b; }
T OP(fmin)(T a, T b) { return (a <= b) | (b != b) ? a : b; }

// The order of a sort, in which NaNs come last.
uchar OP(precedes)(T a, T b) { return (a < b) | ((b != b) & (a == a)); }
