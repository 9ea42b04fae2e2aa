// Random numbers by rejection. An element's further attempts count in the top of its draw's number.
// The attempts are limited so that no parameter can make a kernel hang. See library.py.

XP_INLINE T OP(attempt)(ulong position, ulong draw, ulong seed, int attempt, int which) {
    return OP(above_zero)(OP(philox)(position, draw + ((ulong)attempt << 48), seed, which));
}

// Marsaglia and Tsang, "A Simple Method for Generating Gamma Variables", for a shape from 1.
// The numbers of the first attempt, which mostly succeeds, are given: a CPU makes those in vectors.
T OP(gamma)(ulong position, ulong draw, ulong seed, T shape, T u, T cosine, T logarithm) {
    T d = shape - (T)1 / 3, c = rsqrt(9 * d);
    for (int k = 2; k < 128; k += 2) {
        T x = sqrt(-2 * logarithm) * cosine, y = c * x;
        // In terms of y, nothing large cancels.
        if (y > -1 && (u < 1 - 0.0331f * x * x * x * x
                       || log(u) < x * x / 2 + d * (3 * (log1p(y) - y) - y * y * (3 + y))))
            return d * (1 + y) * (1 + y) * (1 + y);
        logarithm = log(OP(attempt)(position, draw, seed, k, 0));
        cosine = OP(cos_of_turn)(OP(attempt)(position, draw, seed, k, 1));
        u = OP(attempt)(position, draw, seed, k + 1, 0);
    }
    return d;
}

// The logarithm of the Poisson probability of `k`, which is `gap` above the mean.
T OP(log_poisson)(T k, T mean, T gap) {
    if (k < 10) {
        T factorial = 1;
        for (int factor = 2; factor <= k; factor++) factorial *= factor;
        return k * log(mean) - mean - log(factorial);
    }
    return gap - k * log1p(gap / mean) - log(2 * M_PI * k) / 2 - (1 - 1 / (30 * k * k)) / (12 * k);
}

// That of the binomial probability, but for a constant.
T OP(log_binomial)(long k, long n, T mean, T p, T gap) {
    return OP(log_poisson)(k, mean, gap) + (p > 0 ? OP(log_poisson)(n - k, n - mean, -gap) : 0);
}

// Successes in `n` trials, for a `p` of up to a half. With a `p` of 0 it is Poisson's, the limit.
// `none` is the chance of no success, which a CPU computes in vectors.
// From a mean of 10, this is BTRS of Hormann, "The Generation of Binomial Random Variates".
long OP(successes)(ulong position, ulong draw, ulong seed, long n, T mean, T p, T none) {
    long whole = mean;
    T part = mean - whole, spread = sqrt(mean * (1 - p)), b = 1.15f + 2.53f * spread;
    T a = 0.0248f * b + 0.01f * p - 0.0873f;
    for (int attempt = 0; attempt < 128; attempt++) {
        T u = OP(attempt)(position, draw, seed, attempt, 0);
        if (mean < 10) {
            T mass = none, odds = 1 / (1 - p);
            for (int k = 0; k < 64 && k <= n; k++) {
                if (u <= mass) return k;
                u -= mass;
                mass *= (mean - k * p) * odds / (k + 1);
            }
            continue;  // Rounding has left the sum short of u.
        }
        T v = OP(attempt)(position, draw, seed, attempt, 1), edge = 0.5f - fabs(u - 0.5f);
        T step = floor((2 * a / edge + b) * (u - 0.5f) + part + 0.5f), to_mode = floor(part + p);
        if (!(fabs(step) < 0x1p60f)) continue;
        long k = whole + (long)step;
        if (k < 0 || k > n) continue;
        if (edge >= 0.07f && v <= 0.92f - 4.2f / b) return k;
        T peak = OP(log_binomial)(whole + (long)to_mode, n, mean, p, to_mode - part);
        T height = v * (2.83f + 5.1f / b) * spread / (a / (edge * edge) + b);
        if (log(height) <= OP(log_binomial)(k, n, mean, p, step - part) - peak) return k;
    }
    return whole;
}
