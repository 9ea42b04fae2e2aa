// A binary search, for any dtype that has `precedes`. See library.py.

ptrdiff_t OP(searchsorted)(global const T *table, ptrdiff_t high, T value, uchar is_right) {
    ptrdiff_t low = 0;
    while (low < high) {
        ptrdiff_t middle = low + (high - low) / 2;
        if (is_right ? !OP(precedes)(value, table[middle]) : OP(precedes)(table[middle], value))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
