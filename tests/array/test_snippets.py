"""Users' own kernels, and random numbers."""

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import REAL, assert_same, both, both_patterns, data, queue_of
from support import driver, needs, scaled

LINE = cl.struct_dtype("Line", {"slope": np.uint32, "start": np.uint32})
THEN = (
    "Line then(Line a, Line b) { return (Line){a.slope * b.slope, a.start * b.slope + b.start}; }"
)


def test_an_elementwise_kernel_broadcasts_updates_and_fuses():
    kernel = xp.ElementwiseKernel(
        "y += WIDTH * row(x); at = i;",
        inputs={"x": np.float32, "y": np.float32},
        outputs={"y": np.float32, "at": np.int32},
        preamble="#define WIDTH 2\nfloat row(float x) { return x * x; }",
    )
    (x, ours_x), (y, ours_y) = (both(queue_of("own"), data("f4", s)) for s in (4, (4, 3)))
    places = np.arange(12, dtype=np.int32).reshape(3, 4)
    assert_same(kernel(ours_x, ours_y.T), [y.T + 2 * x * x, places])
    assert_same(xp.fuse(lambda a: kernel(3, a)[0].sum())(ours_x), (x + 18).sum())
    out = (ours_y.T, xp.empty((3, 4), np.int32, device=ours_y.device))
    kernel(ours_x, ours_y.T, out=out)
    assert_same(out, [y.T + 2 * x * x, places])


def test_snippets_have_the_checks_of_kernels():
    kernel = xp.ElementwiseKernel("y = n", inputs={"n": np.int32}, outputs={"y": np.int32})
    x = xp.arange(3, dtype=np.int16, device=queue_of("own"))
    assert_same(kernel(x), np.arange(3, dtype=np.int32))
    for wrong, message in (
        (x * 0.5, f"declared as int32, and got {REAL}"),
        (2.5, "a Python float"),
    ):
        with pytest.raises(TypeError, match=message):
            kernel(wrong, out=x)
    with pytest.raises(OverflowError, match="got 2147483648"):
        kernel(2**31, out=x)
    with pytest.raises(TypeError, match=r"takes 1 inputs \(n\), not 2"):
        kernel(x, x)
    with pytest.raises(ValueError, match="not a name in C"):
        xp.ElementwiseKernel("", inputs={"a) {": int}, outputs={"y": int})
    with pytest.raises(cl.BuildError, match="(?s)<body>:2.*missing|y = missing"):
        xp.ElementwiseKernel("y = 1;\ny = missing;", inputs={"n": int}, outputs={"y": int})(x)


@both_patterns
def test_a_reduction_over_structs(kind):
    extent = cl.struct_dtype("Extent", {"low": np.float32, "high": np.float32, "sum": np.int64})
    kernel = xp.ReductionKernel(
        "(Extent){min(a.low, b.low), max(a.high, b.high), a.sum + b.sum}",
        neutral="(Extent){INFINITY, -INFINITY, 0}",
        dtype=extent,
        inputs={"x": np.float32, "scale": np.float32},
        term="(Extent){x * scale, x * scale, i}",
    )
    host, x = both(queue_of(kind), data("f4", (2, 17_001)))
    found = kernel(x, 2, axis=1).get()
    assert np.array_equal([found["low"], found["high"]], [2 * host.min(1), 2 * host.max(1)])
    assert np.array_equal(found["sum"], np.arange(host.size).reshape(2, -1).sum(1))


@both_patterns
@pytest.mark.parametrize("shape", [(17_001,), (300, 17)], ids=str)
def test_a_scan_keeps_the_order_of_what_does_not_commute(kind, shape):
    kernel = xp.ScanKernel("then(a, b)", neutral="(Line){1, 0}", dtype=LINE, preamble=THEN)
    host = np.empty(shape, LINE)
    host["slope"], host["start"] = data("u4", shape, 1, True) | 1, data("u4", shape, 2, True)
    expected = host["start"].reshape(shape[0], -1).copy()
    for at in range(1, shape[0]):
        expected[at] += expected[at - 1] * host["slope"][at]
    assert_same(kernel(both(queue_of(kind), host)[1], axis=0)["start"], expected.reshape(shape))


def philox(counter, key):
    """Philox4x32-10 in Python's integers."""
    for _ in range(10):
        left, right = counter[0] * 0xD2511F53, counter[2] * 0xCD9E8D57
        mixed = [right >> 32 ^ counter[1] ^ key[0], right, left >> 32 ^ counter[3] ^ key[1], left]
        counter = [word % 2**32 for word in mixed]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


@both_patterns
def test_a_seed_gives_the_same_numbers_on_every_device(kind):
    # The authors' published answer for a counter and key of zeros.
    assert philox([0] * 4, [0] * 2) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]

    def draw(number):
        blocks = [philox([place, 0, number, 0], [5, 2**31]) for place in range(12)]
        return [(b << 32 | a, d << 32 | c) for a, b, c, d in blocks]

    rng = xp.random.default_rng(2**63 + 5, device=queue_of(kind))
    bits = np.finfo(REAL).nmant + 1
    assert rng.random((3, 4)).ravel().tolist() == [(a >> 64 - bits) / 2**bits for a, _ in draw(0)]
    assert rng.random(12, np.float32).tolist() == [(a >> 40) / 2**24 for a, _ in draw(1)]
    whole = [-(2**62) + ((a << 64 | b) * (3 * 2**62 - 1) >> 128) for a, b in draw(2)]
    assert rng.integers(-(2**62), 2**63 - 1, 12).tolist() == whole
    for number, dtype in ((3, REAL), (4, np.float32)):
        u, v = np.array(draw(number), float).T / 2**64
        normal = np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v)
        assert_same(rng.standard_normal(12, dtype), normal.astype(dtype), ulps=32, scale=1)


def test_random_numbers_have_their_distributions_and_fuse():
    count, queue = scaled(100_000), queue_of("own")
    rng, room = xp.random.default_rng(1, device=queue), 5 / count**0.5
    uniform, normal = rng.uniform(2, 3, count).get(), rng.normal([[0], [5]], 2, (2, count)).get()
    assert 2 <= uniform.min() < uniform.max() < 3
    assert np.allclose(
        [uniform.mean(), *normal.mean(1) / 2, *normal.std(1) / 2], [2.5, 0, 2.5, 1, 1], 0, room
    )
    dice = rng.integers(1, 6, count, np.int8, endpoint=True).get()
    assert np.allclose(np.bincount(dice) / count, [0, *[1 / 6] * 6], 0, room)

    def hits(generator):
        return xp.sum(generator.random(count) ** 2 + generator.random(count) ** 2 < 1)

    fused, unfused = (int(f(xp.random.default_rng(7, device=queue))) for f in (xp.fuse(hits), hits))
    assert fused == unfused == pytest.approx(count * np.pi / 4, rel=room)
    for wrong in (lambda: rng.integers(3, 3), lambda: rng.integers(0, 257, dtype=np.uint8)):
        with pytest.raises(ValueError, match="there are no"):
            wrong()


def test_oclgrind_would_report_a_race_or_an_overrun(capfd):
    needs(driver() == "Oclgrind", "Oclgrind's checks")
    queue = queue_of("own")
    source = "kernel void wrong(global int *x, int at) { x[at] = get_global_id(0); }"
    for at, report in ((0, "data race"), (3, "Invalid write")):
        x = xp.empty(3, np.int32, device=queue)
        cl.Program(queue.context, source)["wrong"](queue, x, at, global_size=2)
        queue.finish()
        assert report in capfd.readouterr().err


def test_fused_snippets_keep_their_own_macros_and_helpers():
    def adding(number):
        preamble = f"#define K {number}\nint helper(int x) {{ return x + K; }}"
        variables = {"inputs": {"x": np.int32}, "outputs": {"y": np.int32}}
        return xp.ElementwiseKernel("y = helper(x)", preamble=preamble, **variables)

    one, ten = adding(1), adding(10)
    preamble = "#define K 2\nint helper(Line x) { return x.start * K; }"
    options = {"inputs": {"x": LINE}, "term": "helper(x)", "preamble": preamble}
    total = xp.ReductionKernel("a + b", neutral="0", dtype=np.int32, **options)

    @xp.fuse
    def mixed(x, y, lines):
        results = one(ten(one(x))), ten(x), total(lines)
        one(x, out=x), ten(y, out=y)
        return *results, x, y

    arrays = [both(queue_of("own"), np.ones(2, dtype))[1] for dtype in ("i4", "i4", LINE)]
    assert [r.tolist() for r in mixed(*arrays)] == [[13, 13], [11, 11], 4, [2, 2], [11, 11]]
