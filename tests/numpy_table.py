"""Expressions that must mean with our arrays and names what they mean with NumPy's.

The operands are those of `operands_of` in test_numpy.py. A family names the kinds of dtype that are
drawn for them, and its error in units of the last place. A row that starts with ! must raise.
"""

from typing import NamedTuple


class Family(NamedTuple):
    kinds: str
    ulps: int
    rows: str


TABLE = {
    "joining": Family("biufc", 0, """
        hstack([a, b]), hstack([v, w, x]), vstack([a, v]), dstack([a, b]), column_stack([a, u])
        hstack([v, i]), vstack([v, v], dtype=v.dtype), append(a, v), append(a, b, 0)
        atleast_1d(x), atleast_2d(v, t), atleast_3d(x, v, a)
        block([[a, b], [b, a]]), block([v, x]), block(a), block([[[v]], [[v]]]), block([[s, a], [hstack([b, s])]]), block(x)
        split(t, 2, 1), array_split(v, 4), array_split(a, [1, -1, 99], -1)
        hsplit(v, [2]), vsplit(a, [1]), dsplit(t, 1)
        ! split(v, len(v) + 1)
        ! vsplit(v, 1)
        ! block([[a], a])
        ! block([a, (a,)])
        ! block([[a], [w]])
        ! hstack([])
    """),
    "grids": Family("if", 4, """
        mgrid[0:3, 1:8:2], mgrid[:4], mgrid[0:1:5j, 2:4], ogrid[0:3, -1:1:0.5], mgrid[0:0, 0:2]
        r_[v, 1, 2:5], r_[v, 0], c_[v, v], c_[a, u]
        ix_(i, [0, 1]), ix_(k[0], []), indices((2, 3)), indices((2, 3), int32, True)
        fromfunction(lambda r, c: r + c, (2, 3))
        unravel_index(i, (2, 9)), unravel_index(i, (2, 3, 3), "F")
        ravel_multi_index((i, j), (9, 2), ("raise", "wrap")), ravel_multi_index((i, j), (2, 3), "clip", "F")
        diag_indices(3), diag_indices_from(s), tril_indices(3, -1, 4), triu_indices_from(a, 1)
        triu_indices(3), tril_indices_from(a)
        ! unravel_index(i + 6, (2, 3))
        ! ravel_multi_index((i - 9, j), (9, 9))
    """),
    "histograms": Family("iuf", 0, """
        histogram(a), histogram(long, 7, (-1, 2.5)), histogram(long, 20000), histogram(v[:0], 3)
        histogram(long * p[0], [-3, 0, 0, 1, 4]), histogram(a, sort(w)), histogram(x, 2), histogram(v, "sturges")
        histogram(a, 4, weights=b), histogram_bin_edges(v, 5)
        bincount(many), bincount(many * 999), bincount(i, minlength=40), bincount(i[:0])
        bincount(many, long), bincount(many * 999, long)
        digitize(a, sort(w)), digitize(a, sort(w)[::-1], True)
        histogram2d(v, v[::-1], (2, 4)), histogram2d(v, v, [0, 1, 3], weights=v)
        histogramdd(a[:, :3], 2, [(0, 4), None, (-2, 2)])
        ! histogram(v, [2, 1])
        ! histogram(v, 0)
        ! histogram(v, 3, (1, 0))
        ! histogram(asarray([1, inf], float32))
        ! histogram(v, weights=a)
        ! bincount(i - 9)
        ! digitize(v, [0, 2, 1])
    """),
    "densities": Family("iuf", 8, """
        histogram(a, 4, density=True), histogram2d(v, v, 2, density=True)
    """),
    "moments": Family("iufc", 64, """
        ptp(a, 0), average(a), average(a, 1, returned=True), average(a, 1, p, True)
        average(t, (2, 0), t[:, 0].T * 0 + 1, keepdims=True)
        cov(a), cov(v), cov(a, b, False, ddof=0), cov(a, fweights=i + 1, aweights=p)
        corrcoef(a), corrcoef(v, p)
        ! average(v, weights=v * 0)
        ! average(a, weights=p)
        ! cov(t)
        ! cov(a, aweights=-p)
    """),
    "editing": Family("biufc", 0, """
        fliplr(a), flipud(a), rot90(a), rot90(t, -2, (2, 0)), rot90(a, 3), ascontiguousarray(a.T)
        lib.stride_tricks.sliding_window_view(a, (2, 3)), lib.stride_tricks.sliding_window_view(t, 2, -1)
        resize(a, (2, 31)), resize(v, 3), resize(v[:0], 2), trim_zeros(pad(v, 2)), trim_zeros(v * 0, "b")
        delete(a, -1, 1), delete(a, slice(2, 5)), delete(v, slice(None, None, -2)), delete(a, j, 0), delete(v, k[0]), delete(v, [4, -1, 0, 4]), delete(v, slice(5, 2))
        insert(v, 2, w), insert(a, 1, u, 1), insert(a, [1], u[:, None], 1), insert(v, [3, -1, 3, 0], w), insert(a, slice(2), 7, 0)
        ! fliplr(v)
        ! delete(v, 99)
        ! delete(v, k[0, 1:])
        ! insert(v, 99, 0)
        ! lib.stride_tricks.sliding_window_view(w, 5)
    """),
    "padding": Family("iuf", 4, """
        pad(a, 1), pad(a, ((0, 2), (1, 0)), constant_values=((1, 2), (3, 4))), pad(v, (2, 0), "edge")
        [pad(a, (2, 19), mode) for mode in ("wrap", "reflect", "symmetric")], pad(v[:1], 2, "reflect")
        pad(w, 9, "reflect", reflect_type="odd"), pad(w, 9, "symmetric", reflect_type="odd")
        pad(v, 2, "maximum"), pad(v, 1, "mean", stat_length=(2, 4)), pad(v, 1, "median")
        pad(v, (2, 4), "linear_ramp", end_values=(1, 5))
        pad(j.astype(uint8), 1, constant_values=-1), pad(j, 1, constant_values=2.5), pad(x, 1)
        ! pad(v, -1)
        ! pad(v, 1.5)
        ! pad(v, 1, "edge", constant_values=1)
        ! pad(v[:0], 1, "wrap")
    """),
    "choosing": Family("biufc", 0, """
        argwhere(k), argwhere(x), compress([0, 1], a, 0), extract(k, a), compress(v, v, -1)
        choose(j, [v, 5, a]), choose(j + 2, a[:3], mode="wrap"), select([k, ~k[0]], [a, b[0]], v), select([k], [p], 1)
        copyto(a, v), copyto(b, v, where=k), copyto(v, True)
        put(a, i, w), put(b.T, [-1, 99], 3, "clip"), put(v, [-1], w)
        putmask(a, k, w), putmask(b, k, a), place(v, k[0], w)
        put_along_axis(a, j[None], v, 0), [(put_along_axis(c, i, 1, None), c) for c in [b.copy()]]
        fill_diagonal(a, w), fill_diagonal(b[:, :1], 5, True), fill_diagonal(t[:3, :3, :3], 1)
        ! choose(j + 3, [v, v])
        ! compress(ones(99), v)
        ! select([i], [v])
        ! copyto(i, p)
        ! put(v, [99], 1)
        ! putmask(a, k[0], 1)
        ! fill_diagonal(v, 1)
    """),
    "comparing": Family("iufc", 0, """
        isclose(a, b, 0.25, 1), isclose(gaps, gaps), isclose(gaps, gaps, equal_nan=True), isclose(v, 2)
        isclose(p * inf, r_[p[1:] * inf, -inf]), allclose(a, a), allclose(a, b)
        array_equal(a, v), array_equal(gaps, gaps), array_equal(gaps, gaps, True), array_equiv(v, v[None]), array_equiv(v, w)
        isreal(v), iscomplex(v), iscomplexobj(v), isrealobj(v)
        isposinf(v.real / 0), isneginf(v.real / 0), nan_to_num(p * r_[p[2:], -inf, nan]), nan_to_num(gaps, False, 2)
    """),
    "order": Family("iuf", 8, """
        partition(a, 2)[:, 2].copy(), v[argpartition(v, [1, -1])[[1, -1]]], lexsort((v, j)), lexsort(t, 0)
        partition(long, 999)[999], long[argpartition(long, 999)[999]]
        median(a), median(t, (2, 0), keepdims=True), median(gaps, 0), median(v[:0]), median(x)
        quantile(a, 0.3), percentile(a, [[0, 42, 100]], 1), quantile(gaps, 0.5, 0, keepdims=True), quantile(v, 1)
        [quantile(a[:, :6], [0, 0.25, 0.4, 0.5, 0.75, 1], 1, method=m) for m in "lower higher nearest midpoint hazen weibull median_unbiased normal_unbiased inverted_cdf averaged_inverted_cdf interpolated_inverted_cdf closest_observation".split()]
        nanmedian(gaps, 0), nanquantile(gaps, 0.3, 0), nanpercentile(gaps, [25, 50], 1, method="lower")
        ! partition(v, 99)
        ! quantile(v, 1.5)
        ! percentile(v, 50, method="best")
    """),
    "selection": Family("iuf", 8, """
        median(long), median(long[1:]), quantile(long[1:].reshape(2, -1), [0, 0.37, 1], 1)
        nanmedian(where(many, long, nan)), median(where(many, long, nan))
    """),
    "nans": Family("iufc", 64, """
        nansum(gaps), nanprod(gaps, 0), nancumsum(gaps), nancumprod(gaps[:, :3], 1)
        nanmax(gaps, 0), nanmin(gaps), nanargmax(gaps, 1), nanargmin(gaps)
        nanmean(gaps, 0), nanvar(gaps, 0, ddof=1), nanstd(gaps, 0, keepdims=True)
        ! nanargmax(p * nan)
    """),
    "sets": Family("biufc", 0, """
        unique(gaps), unique(gaps, equal_nan=False).real, unique(gaps, return_counts=True), unique(gaps, True, True, True)
        unique(vstack([a, a[:2]]), True, True, True, 0), unique(k, axis=1), unique(v[:0], True, True)
        union1d(a, v), intersect1d(a, b, return_indices=True), setdiff1d(a, b), setxor1d(a, b)
    """),
    "matrices": Family("iufc", 16, """
        identity(3), tri(3, 4, -1), diag(a, 1), diag(v, -2), diagflat(s, 1), trace(t, 1, 2, 0), vander(w), vander(w, 2, True)
        inner(a, b), inner(x, v), kron(s, a), kron(w, a), cross(a[:, :3], v[:3]), cross(a[:3], b[:3], axis=0)
        logspace(0, 2, 5), geomspace(1, 8, 4), hanning(5), hamming(4), blackman(3), bartlett(4), kaiser(4, 2)
        ! diag(t)
        ! cross(v, v)
    """),
    "einsum": Family("biufc", 16, """
        einsum("ij,kj", a, b), einsum("ij,ij->i", a, b), einsum("i,j->ji", u, v), einsum("i,i", v, v)
        einsum("ii", s), einsum("ii->i", s), einsum("ji", a), einsum("i...->...", t), einsum(",i", x, v)
        einsum("...j,j...", t, v[:, None]), einsum("ab,bcd,d,c->a", s, t, v, w, optimize=True)
        einsum("ij,ij->j", a, b[:1]), einsum(a, [0, 1], t, [0, ..., 1], [..., 0])
        ! einsum("ij,j", a, w)
        ! einsum("i", a)
        ! einsum("i->ii", v)
        ! einsum("...i->i", a)
        ! einsum("ii", a[:2])
    """),
    "signals": Family("ifc", 64, """
        gradient(a), gradient(v, 0.5, edge_order=2), gradient(a, (i + 1).cumsum(), axis=1, edge_order=2)
        trapezoid(a), trapezoid(a, u, axis=0), ediff1d(a, w, x), angle(v), angle(v, True), sinc(v)
        unwrap(v.real * 2), unwrap(i, period=4)
        interp(a.real, p.cumsum() - 2, v), interp(p, [1], w[:1], 7, 8), interp(v.real, [3, 0, 1, 6.5], w, period=4)
        [f(*pair, mode) for f in (convolve, correlate) for pair in ((v, w), (w, v)) for mode in ("full", "same", "valid")]
        convolve(long, w, "same")
        ! gradient(v[:1])
        ! interp(v.real, p, w)
        ! convolve(a, v)
        ! correlate(v, v, "most")
    """),
    "polynomials": Family("if", 256, """
        polyval(w, a), polyval([1, 2], v), polyadd(v, w), polysub(w, v), polymul(pad(w, 1), v), polymul(w * 0, v)
        polyder(v, 2), polyint(w), polyint(w, 2, [1, 2]), polyfit(p.cumsum(), a.T, 2), roots(r_[1, w])
        ! polyder(v, -1)
    """),
    "scatter": Family("iuf", 64, """
        add.at(v, i, v), subtract.at(a, (j, i), 1), add.at(v, many, long)
        maximum.at(v, many, long), multiply.at(a, (slice(None), i), 2)
        negative.at(v, i), floor_divide.at(v, i - len(v), 2), add.at(i, j, 0.75), subtract.at(j, i, i.astype(uint8))
        add.at(w, many % 4, long % 2)
        ! add.at(v, i + 99, 1)
        ! add.at(v, i, a)
    """),
}  # fmt: skip

DISTRIBUTIONS = """
    exponential(2.5); gamma(0.3, 2); gamma(7.5); standard_gamma(1e6); beta(0.5, 3); chisquare(4); f(5, 9)
    standard_t(3); standard_cauchy(); lognormal(1, 0.5); laplace(1, 2); logistic(1, 2); gumbel(1, 2)
    rayleigh(2); pareto(3); power(2); weibull(1.5); triangular(-1, 0, 3); geometric(0.2); geometric(1)
    poisson(0); poisson(3.3); poisson(10.7); poisson(4e6); negative_binomial(3, 0.4)
    binomial(9, 0.3); binomial(25, 0.55); binomial(10**8, 0.01); binomial(7, 1); multinomial(30, [0.2, 0, 0.5, 0.3])
    dirichlet([0.5, 2, 3]); multivariate_normal([1, -1], [[2, -1.5], [-1.5, 3]])
    choice(7); choice([5, 6, 7, 8], p=[0.1, 0, 0.6, 0.3]); choice(10**5, replace=False); choice(10**7, replace=False)
"""
"""Calls of a `Generator`, but for `size`, whose numbers must be distributed as NumPy's are."""

REFUSED = """
    exponential(-1); gamma([1, -1]); beta(0, 1); chisquare(0); poisson(nan); binomial(3, 1.5)
    binomial(-1, 0.5); triangular(0, 2, 1); poisson([1, 2], 3); multinomial(3, [0.7, 0.7, 0])
    multivariate_normal([0, 0], [[1, 2], [2, 1]]); choice(0); choice(3, 4, False)
    choice(2, p=[0.5, 0.6]); choice(3, p=[0.5, 0.5]); choice(2, 2, False, [1, 0])
"""
