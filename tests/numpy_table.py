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
        block([[a, b], [b, a]]), block([v, x]), block(a)
        split(t, 2, 1), array_split(v, 4), array_split(a, [1, -1, 99], -1)
        hsplit(v, [2]), vsplit(a, [1]), dsplit(t, 1)
        ! split(v, len(v) + 1)
        ! vsplit(v, 1)
        ! block([[a], a])
        ! block([a, (a,)])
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
        histogram(long, [-3, 0, 0, 1, 4]), histogram(a, sort(w)), histogram(x, 2), histogram(v, "sturges")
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
    "scatter": Family("iuf", 64, """
        at(add, v, i, v), at(subtract, a, (j, i), 1), at(add, v, many, long)
        at(maximum, v, many, long), at(multiply, a, (slice(None), i), 2)
        at(negative, v, i), at(floor_divide, v, i - len(v), 2), at(add, i, j, 0.75)
        ! at(add, v, i + 99, 1)
        ! at(add, v, i, a)
    """),
}  # fmt: skip
