// The bins of a histogram. See library.py.

// Which of `count` bins holds the value; `count` if none does. The last includes its upper edge.
// The guess is for even bins. Only comparisons with the edges decide, so its rounding does no harm.
int OP(bin)(global const T *edges, int count, T value) {
    T low = edges[0], high = edges[count];
    if (!(value >= low && value <= high)) return count;
    float share = (float)(value - low) / (float)(high - low);
    int guess = (int)fmin(fmax(share * count, 0.0f), 0x1p30f);
    guess = min(guess, count - 1);
    if (edges[guess] <= value && value < edges[guess + 1]) return guess;
    return OP(searchsorted)(edges, count, value, 1) - 1;
}
