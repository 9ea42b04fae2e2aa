"""Devices that have less than ours, as proxies that refuse whatever goes beyond it."""

import ctypes
import operator
import re

import numpy as np
import pytest

import cffi_cl as cl
import cffi_cl.array as xp
from array_support import (
    IS_FIRST_NUMPY_2,
    assert_agree,
    assert_near,
    assert_same,
    both,
    data,
    quietly,
)
from cffi_cl import raw
from support import Discrete, scaled, shared_between_tests

COMPARISONS = [getattr(operator, name) for name in "eq ne lt le gt ge".split()]


class Modest(Discrete):
    """A GPU without fp64."""

    forbidden = r"\bdouble"
    parameter_bytes, local_bytes = 1024, 16384

    def __init__(self):
        super().__init__()
        self.answers = Discrete.answers | {
            raw.CL_DEVICE_MAX_PARAMETER_SIZE: self.parameter_bytes,
            raw.CL_DEVICE_LOCAL_MEM_SIZE: self.local_bytes,
        }

    def clGetDeviceInfo(self, device, query, size, value, size_out):
        status = super().clGetDeviceInfo(device, query, size, value, size_out)
        if value and query == raw.CL_DEVICE_EXTENSIONS:
            text = raw.ffi.buffer(value, size)
            text[:] = text[:].replace(b"khr_fp64", b"khr_none").replace(b"es_khr_i", b"es_not_i")
        return status

    def assert_within_limits(self, queue):
        programs = xp.empty(0, bool, device=queue)._engine._programs
        assert programs
        for source, program in programs.items():
            assert not re.search(self.forbidden, re.sub("//.*", "", source))
            for kernel in map(program.__getitem__, program):
                assert len(kernel.signature.parameters) <= self.parameter_bytes // 8
                assert kernel.work_group_info().local_mem_size <= self.local_bytes


class Embedded(Modest):
    """The least that OpenCL's embedded profile allows, from a driver that describes no argument."""

    forbidden = r"\b(double|u?long|0x\w+UL|\d+L)\b"
    parameter_bytes, local_bytes = 256, 1024

    def clGetDeviceInfo(self, device, query, size, value, size_out):
        if query != raw.CL_DEVICE_PROFILE:
            return super().clGetDeviceInfo(device, query, size, value, size_out)
        text = b"EMBEDDED_PROFILE\0"
        if value:
            raw.ffi.memmove(value, text, min(size, len(text)))
        if size_out:
            size_out[0] = len(text)
        return raw.CL_SUCCESS

    def clGetKernelArgInfo(self, *_):
        return raw.CL_KERNEL_ARG_INFO_NOT_AVAILABLE


@shared_between_tests
def made(kind):
    driver = kind()
    return driver, driver.queue()


def limited(kind):
    driver, queue = made(kind)
    yield queue
    driver.assert_within_limits(queue)


@pytest.fixture
def modest():
    yield from limited(Modest)


@pytest.fixture
def embedded():
    yield from limited(Embedded)


def test_without_fp64_the_default_reals_have_32_bits(modest):
    def work(m, on, image, whole, single):
        unsigned = whole.astype(np.uint64)
        return [
            *(m.zeros(3, **on), m.eye(2, **on), m.full(2, np.sqrt(2), **on)),
            *(m.asarray([0.1, 2], **on), m.asarray(1j, **on), m.linspace(0, 1, 5, **on)),
            *(m.arange(1000, 1001, 0.001, **on), m.concat([whole, single]), whole @ single),
            *xp.fuse(formulas)(m, image, whole, unsigned, single),
        ]

    def formulas(m, image, whole, unsigned, single):
        mixed = [whole + single, whole + unsigned, single * np.sqrt(2), whole * 1j]
        chosen = [m.where(image > 3, 1, 2.5), m.clip(whole, 0.5, 2), m.ones_like(whole) / 4]
        return [image / 255, m.sqrt(whole), *mixed, *chosen, (image > 3).mean(), whole.mean()]

    hosts = data("u1", 5), np.arange(5, dtype="i4"), data("f4", 5)
    arrays = [xp.asarray(host, device=modest) for host in hosts]
    assert_same(work(xp, {"device": modest}, *arrays), work(np, {}, *hosts))
    assert xp.result_type(*arrays) == xp.random.default_rng(device=modest).random().dtype == "f4"
    info = xp.__array_namespace_info__()
    assert list(info.default_dtypes(device=modest).values()) == ["f4", "c8", "i8", "i8"]
    assert info.dtypes(device=modest, kind="real floating") == {"float32": np.float32}
    assert info.default_device() in info.devices()


def test_without_fp64_asking_for_it_is_an_error(modest):
    whole = xp.arange(4, dtype=np.int32, device=modest)
    for attempt in (
        lambda: xp.zeros(3, np.float64, device=modest),
        lambda: xp.asarray([0.5], float, device=modest),
        lambda: xp.asarray(np.zeros(2), device=modest),
        lambda: xp.arange(3, dtype=np.float64, device=modest),
        lambda: whole + np.zeros(4),
        lambda: whole.mean(dtype=np.float64),
        lambda: whole.astype(np.complex128),
        lambda: xp.random.default_rng(device=modest).random(2, np.float64),
        lambda: xp.fuse(lambda a: a.astype(np.float64).astype(np.float32))(whole),
    ):
        with pytest.raises(cl.UnsupportedError, match="cl_khr_fp64.*(float32|complex64)"):
            attempt()


def near_powers(dtype):
    limits = np.iinfo(dtype)
    sizes = [2**power + step for power in (0, 24, 31, 32, 53, 63, 64) for step in (-1, 0, 1)]
    return np.array([n for s in sizes for n in (s, -s) if limits.min <= n <= limits.max], dtype)


REALS = [0.5, -0.5, 2.0**24, 2.0**31, -(2.0**31), 2.0**63, -(2.0**63), 2.0**64, np.inf, np.nan]


def compared(a, b):
    return [compare(a, b) for compare in COMPARISONS]


@pytest.mark.parametrize("dtype", ["i4", "i8", "u8", "f4"])
def test_without_fp64_comparisons_are_exact(modest, dtype):
    """Python's own are the reference: NumPy rounds an int64 to 53 bits."""
    host = near_powers(dtype) if dtype != "f4" else np.float32([0.1, 2**24, 3e38, *REALS])
    x, exact, fused = xp.asarray(host, device=modest), host.astype(object), xp.fuse(compared)
    reals = np.float32(REALS)[:, None]
    assert_same(
        fused(x, xp.asarray(reals, device=modest)), quietly(compared, exact, reals.astype(object))
    )
    for number in (*REALS, 0.1, 2.0**24 + 0.5, 2.0**24 + 1, 1e300, -np.inf):
        given = np.float64(number) if dtype == "f4" else number
        assert_same(fused(x, given), quietly(compared, exact, number), what=str(number))
        assert_same(given < x, quietly(operator.lt, number, exact))


def test_without_fp64_integers_compare_exactly_with_complex_numbers(modest):
    whole = both(modest, np.int32([0, 2**24, 2**24 + 1]))
    others = both(modest, np.complex64([[2**24], [2**24 + 1j], [np.nan], [complex(5, np.nan)]]))
    for other in (others, 2**24 + 1 + 0j, 2**24 + 1 - 1j):
        assert_agree(lambda _, a, b: xp.fuse(compared)(a, b), whole, other)


def test_without_fp64_integer_results_are_exact(modest):
    def work(m, on, whole, reals):
        pairs = [(whole, reals), (reals, whole), (whole, 2.0**24 + 0.5), (reals, 2.0**24 + 0.5)]
        found = [m.searchsorted(*pair, side=side) for side in ("left", "right") for pair in pairs]
        ranges = [m.arange(2**40, 2**40 + 3, **on), m.linspace(0, 2**40 + 1, 7, dtype=int, **on)]
        return [*found, *ranges, m.isin(whole, reals), whole // 3, *map(whole.round, (-1, -3, -30))]

    whole = np.array([-(2**31) - 5, -25, -15, 0, 1, 2500, 2501, 2**24, 2**24 + 1, 2**40 + 15])
    reals = np.float32([-np.inf, -(2.0**31), -15.5, 0.5, 2**24, 2**40, 1e30, np.nan])
    assert_agree(work, ({}, {"device": modest}), both(modest, whole), both(modest, reals))
    large = xp.asarray([2**24 + 1, 1, -(2**24)], np.int32, device=modest)
    assert float(large.mean()) == pytest.approx(2 / 3)


def blur(_, image):
    height, width = image.shape
    return sum(image[y : height - 6 + y, x : width - 6 + x] for y in range(7) for x in range(7))


def test_stencils_fit_the_parameters_and_serve_any_size(modest):
    def neighbours(_, u):
        steps = list(np.ndindex(3, 3, 2, 2))
        return sum(u[tuple(slice(s, s + 3) for s in step)] for step in steps)

    assert_agree(xp.fuse(neighbours), both(modest, data("i4", (5, 5, 5, 5))))
    assert_agree(xp.fuse(blur), both(modest, data("i4", (20, 30))))
    builds = made(Modest)[0].counts["clBuildProgram"]
    assert_agree(xp.fuse(blur), both(modest, data("i4", (21, 33))))
    assert made(Modest)[0].counts["clBuildProgram"] == builds


def test_many_strides_updates_and_reductions_fit_the_parameters(modest):
    def update(_, *arrays):
        for array in arrays:
            array += 1
        return arrays

    wide = [both(modest, data("i4", (3, 4 + k), k)) for k in range(70)]
    assert_agree(xp.fuse(lambda _, *arrays: sum(a[:, :3] for a in arrays)), *wide[:41])
    assert_agree(xp.fuse(update), *[both(modest, data("i4", 3, k)) for k in range(70)])
    totals = xp.fuse(
        lambda _, a: [(a * a if k else a).astype(d).argmax() for k in (0, 1) for d in "bBhHiIf" * 2]
    )
    assert_agree(totals, both(modest, data("i4", 17_001)))
    inputs = {f"x{k}": np.int32 for k in range(70)}
    kernel = xp.ElementwiseKernel("y = " + " + ".join(inputs), inputs=inputs, outputs={"y": int})
    with pytest.raises(cl.UnsupportedError, match="too many arrays.*Split"):
        kernel(*[ours[0, :3] for _, ours in wide])


def test_sorts_products_and_scans_fit_a_small_local_memory(modest):
    def work(m, a):
        return a @ a.T, m.argsort(a.ravel(), stable=True), a.cumsum()

    assert_agree(work, both(modest, data("i8", (50, 45))))


def test_transforms_and_factorizations_fit_the_least_local_memory(embedded):
    host, x = both(embedded, data("F", (144, 2)))
    assert_near(xp.fft.fft(x, axis=0), np.fft.fft(host, axis=0), 8)
    # A panel's columns are longer than its work-group takes at once.
    host, x = both(embedded, data("F", (2, 67, 67)) / 64 + 9 * np.eye(67, dtype="f"))
    assert_near(
        xp.linalg.solve(x[:, ::-1], x[0, 0]), np.linalg.solve(host[:, ::-1], host[0, 0]), 16
    )
    assert_near(xp.linalg.cholesky(x), np.linalg.cholesky(host), 16)


def test_an_embedded_device_counts_in_32_bits(embedded):
    def work(m, on, x, image):
        flat = image.ravel()
        x[[0, 2]] = 0.5
        made = [m.arange(4, **on), m.asarray([1, 2], **on), m.eye(2, **on), x * 2.5, (x > 0) + 1]
        totals = [x.argmax(), (x > 0).sum(), flat.cumsum(), image.mean(), x.astype("i2") @ x]
        found = [x[x > 0], *m.nonzero(image), m.searchsorted(m.sort(x), x), np.ldexp(x, 2)]
        large = [m.argsort(flat, stable=True), image @ image.T, xp.fuse(blur)(m, image)]
        return [*made, *totals, *found, *large, flat < abs(flat).astype("u4"), abs(x).astype("u4")]

    hosts = data("f4", scaled(99)), data("i1", (40, 40))
    ours = work(xp, {"device": embedded}, *(xp.asarray(h, device=embedded) for h in hosts))
    expected = [np.asarray(result) for result in work(np, {}, *hosts)]
    assert_same(ours, [e.astype("i4") if e.dtype == np.int64 else e for e in expected])
    defaults = xp.__array_namespace_info__().default_dtypes(device=embedded)
    assert list(defaults.values()) == ["f4", "c8", "i4", "i4"]


def test_an_embedded_device_refuses_what_needs_64_bits(embedded):
    whole = xp.arange(3, device=embedded)
    for attempt in (
        lambda: whole.astype(np.int64),
        lambda: whole + whole.astype(np.uint32),
        lambda: xp.random.default_rng(device=embedded),
        lambda: xp.broadcast_to(whole, (2**30, 3)).sum(),
    ):
        with pytest.raises(cl.UnsupportedError, match="cles_khr_int64"):
            attempt()
    for attempt in (
        lambda: whole + 2**31,
        lambda: whole + np.int64(2**31),
        lambda: xp.asarray([2**31], device=embedded),
        lambda: xp.arange(2**31 - 2, 2**31 + 2, device=embedded),
    ):
        with pytest.raises(OverflowError):
            attempt()


def test_no_kernel_is_given_a_null_buffer():
    class Strict(Discrete):
        def clSetKernelArg(self, kernel, index, size, value):
            space = raw.ffi.new("cl_uint *")
            query = raw.CL_KERNEL_ARG_ADDRESS_QUALIFIER
            self.inner.clGetKernelArgInfo(kernel, index, query, 4, space, raw.ffi.NULL)
            if space[0] == raw.CL_KERNEL_ARG_ADDRESS_GLOBAL:
                self.buffers.append(bool(value) and any(raw.ffi.buffer(value, size)[:]))
            return self.inner.clSetKernelArg(kernel, index, size, value)

    driver = Strict()
    driver.buffers = []
    x = both(driver.queue(), data("i1", (41, 60)))
    assert_agree(lambda m, a: [m.sort(a), m.argsort(a.ravel(), stable=True), a @ a.T], x)
    assert set(driver.buffers) == {True}


@pytest.mark.skipif(IS_FIRST_NUMPY_2, reason="its DLPack has no versions")
@pytest.mark.parametrize("context", ["own", "discrete"], indirect=True)
def test_dlpack_says_what_is_a_copy_and_goes_only_to_the_cpu(queue):
    def is_copied(**options):
        capsule = x.__dlpack__(max_version=(1, 0), dl_device=(1, 0), **options)
        return (
            np.frombuffer(ctypes.string_at(pointer(capsule, b"dltensor_versioned"), 32), "u8")[3]
            & 2
        )

    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer, x = prototype(("PyCapsule_GetPointer", ctypes.pythonapi)), xp.arange(3, device=queue)
    assert is_copied(copy=True)
    assert bool(is_copied()) != queue.context.shares_host_memory
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2]
    with pytest.raises(BufferError, match="only to the CPU"):
        x.__dlpack__(dl_device=(2, 0))


def test_a_namespace_is_given_only_for_a_known_version(queue):
    x = xp.empty(1, device=queue)
    assert x.__array_namespace__(api_version=xp.__array_api_version__) is xp
    with pytest.raises(ValueError, match="2025.12"):
        x.__array_namespace__(api_version="1999.01")


class WithoutWideAtomics(Discrete):
    def clGetDeviceInfo(self, device, query, size, value, size_out):
        status = super().clGetDeviceInfo(device, query, size, value, size_out)
        if value and query == raw.CL_DEVICE_EXTENSIONS:
            text = raw.ffi.buffer(value, size)
            text[:] = text[:].replace(b"int64_base", b"int64_none")
        return status


@pytest.mark.parametrize("kind", [Embedded, WithoutWideAtomics])
def test_histograms_and_medians_need_no_extension(kind):
    queue = kind().queue()
    host, x = both(queue, data(np.float32, 2**15 + 2))
    assert_same(
        xp.histogram(x, 7, (-4, 3), weights=x), np.histogram(host, 7, (-4, 3), weights=host)
    )
    assert_same(xp.median(x), np.median(host))
    assert not [source for source in x._engine._programs if "define TOTAL double" in source]
