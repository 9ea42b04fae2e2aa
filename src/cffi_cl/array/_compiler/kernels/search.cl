// A binary search, for any dtype that has `precedes`. See library.py.

long OP(searchsorted)(global const T *table, long high, T value, uchar is_right) {
    long low = 0;
    while (low < high) {
        long middle = low + (high - low) / 2;
        if (is_right ? !OP(precedes)(value, table[middle]) : OP(precedes)(table[middle], value))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
