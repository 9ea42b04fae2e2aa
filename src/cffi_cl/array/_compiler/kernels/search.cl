// A binary search, for any dtype that has `precedes`. See library.py.

// Every value takes the same steps, and no branch depends on it, so a CPU searches for many at once.
ptrdiff_t OP(searchsorted)(global const T *table, ptrdiff_t length, T value, uchar is_right) {
    ptrdiff_t low = 0;
    for (ptrdiff_t rest = length; rest; rest >>= 1) {
        ptrdiff_t step = rest - (rest >> 1);
        T middle = table[low + step - 1];
        bool is_after = is_right ? !OP(precedes)(value, middle) : OP(precedes)(middle, value);
        low += step * is_after;
    }
    return low;
}
