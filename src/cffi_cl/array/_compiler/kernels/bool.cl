// Where bools, which are bytes of 0 or 1, differ from integers. See library.py.

T OP(add)(T a, T b) { return a | b; }
T OP(invert)(T a) { return !a; }
