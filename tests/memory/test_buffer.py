import array
import gc
import hashlib
import io
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_array_equal

import cffi_cl as cl
from cffi_cl import raw
from support import floats, needs, on_both_kinds

pytestmark = on_both_kinds

LAYOUTS = {
    "transposed": lambda a: np.ascontiguousarray(a.T).T,
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
}


def numbers(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 1001, 307)], ids=["small", "staged"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_copies_as_the_plain_array(queue, layout, shape):
    plain = numbers(*shape)
    odd = LAYOUTS[layout](plain)
    buffer = cl.Buffer.copy_of(queue.context, odd)
    assert (buffer.shape, buffer.dtype, buffer.nbytes) == (shape, np.float32, plain.nbytes)
    assert_array_equal(buffer.read(queue), plain, strict=True)
    for write, read in [(buffer.write, buffer.read), (buffer.enqueue_write, buffer.enqueue_read)]:
        buffer.fill(queue, -1)
        write(queue, odd)
        out = LAYOUTS[layout](np.zeros_like(plain))
        read(queue, out)
        queue.finish()
        assert_array_equal(out, plain)
    with pytest.raises(ValueError, match="copy_of"):
        cl.Buffer.wrap(queue.context, odd)


def test_host_data_of_any_kind(queue):
    class Interface:
        data = numbers(3)
        __array_interface__ = data.__array_interface__

    class Producer:
        def __dlpack__(self, **options):
            return Interface.data.__dlpack__(**options)

        def __dlpack_device__(self):
            return Interface.data.__dlpack_device__()

    for host in (array.array("f", [0, 1, 2]), memoryview(numbers(3)), Interface(), Producer()):
        for make in (cl.Buffer.copy_of, cl.Buffer.wrap):
            assert_array_equal(make(queue.context, host).read(queue), numbers(3), strict=True)
    untyped = cl.Buffer.copy_of(queue.context, b"abcd")
    assert (untyped.dtype, untyped.read(queue).tobytes()) == (None, b"abcd")
    out = bytearray(8)
    cl.Buffer.copy_of(queue.context, [1, 2], np.int32).read(queue, out)
    assert out == np.array([1, 2], np.int32).tobytes()
    swapped = np.array([([1, 2], 3)], [("a", ">i4", 2), ("b", "u1")])
    assert cl.Buffer.copy_of(queue.context, swapped).view(None).read(queue)[0] == 1


def test_what_is_not_data_is_refused(queue):
    context, x = queue.context, floats(queue.context, 1, 2)
    for host in (
        np.array([1.0, None]),
        np.zeros(2, [("a", "O")]),
        np.ma.array([1, 2], mask=[0, 1]),
    ):
        for use in (cl.Buffer.copy_of, cl.Buffer.wrap):
            with pytest.raises(TypeError, match=r"addresses|mask"):
                use(context, host)
    with pytest.raises(TypeError, match="cannot hold object"):
        cl.Buffer(context, 4, object)
    with pytest.raises(TypeError, match="float64 and the device's of float32"):
        x.write(queue, np.ones(2))
    with pytest.raises(TypeError, match="int32 and the device's of float32"):
        x.read(queue, np.ones(2, np.int32))
    for on_device in x, x[1:]:
        with pytest.raises(TypeError, match=r"\.read\(queue\)"):
            np.asarray(on_device)
    with pytest.raises(TypeError, match="takes a Buffer"):
        cl.Image.from_buffer(np.ones(4, np.float32))
    with pytest.raises(TypeError, match=r"pass its \.context"):
        cl.Buffer(queue, 4)
    with pytest.raises(TypeError, match="must be a Queue"):
        x.read(context)
    with pytest.raises(ValueError, match="negative"):
        cl.Buffer(context, (-2, -2))
    with pytest.raises(ValueError, match="another context"):
        x.read(cl.Queue())
    whole = x.view(np.int32)
    for values, error in [
        ([1.5, 2], TypeError),
        ([2**31, 0], OverflowError),
        (["a", "b"], TypeError),
    ]:
        with pytest.raises(error):
            whole.write(queue, values)


def test_sizes_and_ranges_are_checked(queue):
    a, b = cl.Buffer(queue.context, 10, np.int32), cl.Buffer(queue.context, 4, np.int32)
    with pytest.raises(ValueError, match=r"3 elements \(12 bytes\).* 10 \(40 bytes\)"):
        a.read(queue, np.empty(3, np.int32))
    with pytest.raises(IndexError, match="8:11 are outside the destination, which has 10"):
        a.write(queue, [1, 2, 3], start=8)
    with pytest.raises(IndexError, match="source, which has 4"):
        b.copy_to(queue, a, count=5)
    with pytest.raises(IndexError, match="destination, which has 4"):
        a.copy_to(queue, b, count=5)
    with pytest.raises(IndexError, match="source"):
        a.copy_to(queue, b, source_start=-1, count=1)
    with pytest.raises(ValueError, match="10 elements left and the destination 4"):
        a.copy_to(queue, b)
    with pytest.raises(TypeError, match="int32 and the destination of float32"):
        a.copy_to(queue, a.view(np.float32))
    with pytest.raises(ValueError, match="different rows"):
        a.reshape(2, 5).write(queue, numbers(5, 2, dtype=np.int32))
    limit = queue.device.max_mem_alloc_size
    with pytest.raises(MemoryError, match=str(limit)):
        cl.Buffer(queue.context, limit + 1)


def test_empty_arrays_work_and_do_nothing(queue, kernels):
    none = np.empty((0, 3), np.float32)
    for buffer in (cl.Buffer.copy_of(queue.context, none), cl.Buffer.wrap(queue.context, none)):
        buffer.write(queue, none)
        buffer.fill(queue, 1)
        buffer.enqueue_copy_to(queue, buffer).wait()
        buffer.enqueue_read(queue, none).wait()
        kernels["add"](queue, buffer, 1, global_size=buffer.size)
        kernels["add"].bind(buffer, 1, global_size=(0, 3)).enqueue(queue).wait()
        with buffer.map(queue) as view:
            assert view.shape == buffer.read(queue).shape == buffer[:].read(queue).shape == (0, 3)
    assert cl.Buffer.copy_of(queue.context, np.float32(3)).read(queue).shape == ()


@pytest.mark.parametrize("size", [3, 50_000, 600_000])
def test_write_is_done_with_the_array_when_it_returns(queue, size):
    host, buffer = numbers(size), cl.Buffer(queue.context, size + 2, np.float32)
    buffer.write(queue, host, start=2)
    host[:] = -1
    assert_array_equal(buffer.read(queue, start=2), numbers(size))


def test_an_upload_sees_an_earlier_download_into_its_source(queue, kernels):
    host, x = np.zeros(256, np.float32), cl.Buffer(queue.context, 256, np.float32)
    for _ in range(20):
        x.enqueue_write(queue, host)
        kernels["add"](queue, x, 1, global_size=256)
        x.enqueue_read(queue, host)
    queue.finish()
    assert set(host.tolist()) == {20}


@pytest.mark.parametrize(
    ("shape", "dtype", "value"),
    [
        (9, "i2", -3),
        (9, "u8", 2**64 - 2),
        (9, "f2", 0.5),
        (9, "?", True),
        (9, "c16", 1 + 2j),
        (9, "f4", np.float64(0.25)),
        ((9, 3), "f4", (1, 2, 3)),
        ((9, 40), "i4", range(40)),
        (9, [("a", "u1"), ("b", "f8")], (1, 2.5)),
    ],
)
def test_fill(queue, shape, dtype, value):
    model = np.zeros(shape, dtype)
    row = model[0].size
    for buffer in (
        cl.Buffer.copy_of(queue.context, model),
        cl.Buffer.wrap(queue.context, model.copy()),
    ):
        buffer.fill(queue, value, start=row, count=7 * row)
        expected = model.copy()
        expected[1:8] = value
        assert_array_equal(buffer.read(queue), expected)


def test_the_fields_of_records_are_checked_as_numbers_are(queue):
    inner = cl.struct_dtype("Inner", {"v": ("float2", 2)})
    dtype = cl.struct_dtype("Outer", {"n": "int", "inner": inner, "z": np.complex64})
    x = cl.Buffer.copy_of(queue.context, [(1, ([(2, 3), (4, 5)],), 6j)] * 3, dtype)
    x.write(queue, [x.read(queue)[0], 0], start=1)
    assert x.read(queue)["inner"]["v"][:, 1, 0].tolist() == [4, 4, 0]
    for value, error, message in [
        ((1.5, 0, 0), TypeError, "field n of int32 got a float"),
        (("7", 0, 0), TypeError, "field n of int32 cannot hold"),
        ((0, (1e50,), 0), OverflowError, "field v of float32"),
        ((0, 0, 1e50j), OverflowError, "field z of complex64"),
        ([1, 2, 3], TypeError, "each Outer is a tuple"),
    ]:
        for use, argument in (x.fill, value), (x.write, [value]):
            with pytest.raises(error, match=message):
                use(queue, argument)


def test_a_complex_number_may_stand_beside_an_int_of_any_size(queue):
    x = cl.Buffer.copy_of(queue.context, [2**70, 1j], np.complex64)
    assert x.read(queue).tolist() == [2**70, 1j]
    with pytest.raises(OverflowError):
        x.write(queue, [2**70, 1e50j])
    with pytest.raises(TypeError, match="got a complex"):
        cl.Buffer.copy_of(queue.context, [2**70, 1j], np.float32)


def test_fill_refuses_what_does_not_fit(queue):
    buffer = cl.Buffer(queue.context, (2, 3), np.uint8)
    for value, error in [
        (2.5, TypeError),
        (256, OverflowError),
        (np.int64(-1), OverflowError),
        ((1, 2), ValueError),
    ]:
        with pytest.raises(error):
            buffer.fill(queue, value)


@given(source=st.integers(0, 20), dest=st.integers(0, 20), count=st.integers(0, 20))
def test_overlapping_copies_are_numpys(queue, source, dest, count):
    model = numbers(40)
    buffer = cl.Buffer.copy_of(queue.context, model)
    buffer.copy_to(queue, buffer.new_ref(), source_start=source, dest_start=dest, count=count)
    model[dest : dest + count] = model[source : source + count]
    assert_array_equal(buffer.read(queue), model)


def forward_indices(shape):
    def axis(n):
        ends = st.none() | st.integers(-n - 1, n + 1)
        return st.integers(-n, n - 1) | st.builds(slice, ends, ends, st.none() | st.integers(1, 3))

    return st.tuples(*map(axis, shape))


@given(data=st.data(), shape=npst.array_shapes(max_dims=4, min_side=1, max_side=6))
def test_regions_are_numpys_slices(queue, data, shape):
    model = numbers(*shape, dtype=np.int16)
    index = (*data.draw(forward_indices(shape))[: data.draw(st.integers(0, len(shape)))], ...)
    buffer = cl.Buffer.copy_of(queue.context, model)
    assert_array_equal(buffer[index].read(queue), model[index], strict=True)
    packed = cl.Buffer(queue.context, model[index].shape, np.int16)
    buffer[index].copy_to(queue, packed)
    assert_array_equal(packed.read(queue), model[index])
    model[index] = ~model[index]
    buffer[index].write(queue, model[index])
    assert_array_equal(buffer.read(queue), model)


def test_regions_of_one_buffer_may_overlap(queue):
    model = numbers(6, 8)
    buffer = cl.Buffer.copy_of(queue.context, model)
    buffer[:4, ::2].enqueue_copy_to(queue, buffer[1:5, 3:7]).wait()
    model[1:5, 3:7] = model[:4, ::2].copy()
    assert_array_equal(buffer.read(queue), model)
    with pytest.raises(ValueError, match=r"\(2, 2\) \(16 bytes\).*\(2, 8\) \(64 bytes\)"):
        buffer[:2].read(queue, np.empty((2, 2), np.float32))
    for index, error in [
        (6, IndexError),
        ((0, 0, 0), IndexError),
        ([1], TypeError),
        (np.s_[::-1], ValueError),
    ]:
        with pytest.raises(error):
            buffer[index]


def test_sub_buffers_and_views(queue):
    step = queue.device.mem_base_addr_align // 32
    buffer = cl.Buffer.copy_of(queue.context, numbers(4, step))
    rows = buffer.sub_buffer(step, 3 * step)
    inner = rows.sub_buffer(step, 2)
    assert (rows.shape, inner.associated_memobject, inner.offset) == ((3, step), buffer, 8 * step)
    inner.view(np.int32).fill(queue, 0)
    assert buffer.read(queue)[2, :3].tolist() == [0, 0, 2 * step + 2]
    with pytest.raises(ValueError, match=rf"\({step} elements\)"):
        buffer.sub_buffer(1, 2)
    assert buffer.view(cl.vector_dtype("float4")).shape == (4, step // 4, 4)
    assert buffer.view(None).shape == (4, 4 * step)


@pytest.mark.parametrize("is_adopted", [False, True])
def test_a_sub_buffer_in_rectangle_and_image_copies(queue, is_adopted):
    context, step = queue.context, queue.device.mem_base_addr_align // 32
    host = numbers(3 * step + 32)
    whole = cl.Buffer.copy_of(context, host)
    part = whole.sub_buffer(step, 32)
    if is_adopted:
        part = cl.Buffer.from_int_ptr(part.int_ptr, implementation=context._api).view(np.float32)
    part, expected = part.reshape(4, 8), host[step : step + 32].reshape(4, 8)
    other, image = cl.Buffer(context, (4, 8), np.float32), cl.Image(context, (4, 8), np.float32)

    part[:, :].copy_to(queue, other)
    image.copy_from(queue, part)
    assert other.read(queue).tolist() == image.read(queue).tolist() == expected.tolist()

    image.write(queue, -expected)
    image.copy_to(queue, part)
    other[:, :2].copy_to(queue, part[:, 6:])
    expected[...] = np.hstack([-expected[:, :6], expected[:, :2]])
    assert whole.read(queue).tolist() == host.tolist()


@pytest.mark.parametrize("height", [16, 17])  # The last row may be a command of its own.
def test_a_region_as_tall_as_its_rows_are_long(queue, height):
    host, index = (numbers(20, 16) % 251).astype(np.uint8), np.s_[:height, 3:8]
    buffer, expected = cl.Buffer.copy_of(queue.context, host), np.zeros_like(host)
    expected[index] = host[index]
    copied, written = (cl.Buffer.copy_of(queue.context, 0 * host) for _ in range(2))
    buffer[index].copy_to(queue, copied[index])
    written[index].write(queue, host[index])
    buffer[index].read(queue, (read := 0 * host)[index])
    for result in (copied.read(queue), written.read(queue), read):
        assert result.tolist() == expected.tolist()


def test_a_region_is_filled_with_a_value_or_a_row(queue):
    buffer = cl.Buffer.copy_of(queue.context, expected := numbers(5, 7))
    for index, value in [(np.s_[1:4, ::2], -1), (np.s_[::3, 2:5], [7, 8, 9]), (np.s_[:0], 0)]:
        buffer[index].fill(queue, value)
        expected[index] = value
    buffer[4, 6].enqueue_fill(queue, 0.5).wait()
    expected[4, 6] = 0.5
    assert buffer.read(queue).tolist() == expected.tolist()


def test_a_rectangle_copy_between_siblings_of_different_widths(queue):
    size = queue.device.mem_base_addr_align // 8
    whole = cl.Buffer.copy_of(queue.context, numbers(2 * size))
    first, second = whole.sub_buffer(0, 64).reshape(4, 16), whole.sub_buffer(size, 64).reshape(8, 8)
    first[:, :2].copy_to(queue, second[:4, :2])
    assert second.read(queue)[:5, 1].tolist() == [1, 17, 33, 49, size + 33]


def test_a_map_that_the_flags_forbid_says_so(queue):
    hidden = cl.Buffer(queue.context, 4, flags=raw.CL_MEM_HOST_NO_ACCESS)
    needs(queue.device.kind == "cpu", "maps in place")
    with pytest.raises(cl.errors.InvalidOperation), hidden.map(queue):
        pass


def test_map_keeps_changes_and_its_view_stays_harmless(queue, kernels):
    buffer = cl.Buffer.copy_of(queue.context, numbers(1000, 1000))
    with buffer.map(queue) as view:
        view[0, 0], row = 5, view[1]
        with pytest.raises(ValueError, match="is mapped"):
            buffer.fill(queue, 0)
        with pytest.raises(ValueError, match="is mapped"):
            buffer.view(None).read(queue)
        with pytest.raises(ValueError, match="is mapped"):
            kernels["add"](queue, buffer, 1, global_size=1)
    kernels["add"](queue, buffer, 1, global_size=2)
    with (block := buffer.map(queue, "r", count=2)) as part:
        assert (part.tolist(), part.flags.writeable) == ([6, 2], False)
    with pytest.raises(ValueError, match="one `with` block"), block:
        pass
    assert not view.flags.writeable
    buffer.close()
    del buffer, part, block
    gc.collect()
    row[:] = 7
    assert view[1].sum() == 7000


def test_flags_properties_and_migration(queue, kernels):
    context = queue.context
    constant = cl.Buffer.copy_of(context, numbers(2), access="r", flags=raw.CL_MEM_ALLOC_HOST_PTR)
    assert cl.enums.MemFlags.READ_ONLY | raw.CL_MEM_ALLOC_HOST_PTR in constant.flags
    out = cl.Buffer(context, 2, np.float32, access="w")
    constant.migrate(queue)
    kernels["scale"](queue, out, constant, 2, global_size=2)
    out.enqueue_migrate(queue, to_host=True).wait()
    assert out.read(queue).tolist() == [0, 2]
    with pytest.raises(ValueError, match="may not read"):
        kernels["scale"](queue, out, out, 2, global_size=2)
    with pytest.raises(ValueError, match="wrap"):
        cl.Buffer(context, 4, flags=raw.CL_MEM_USE_HOST_PTR)
    needs(context.platform.opencl_version >= (3, 0), "OpenCL 3.0")
    assert cl.Buffer(context, 4, properties={}).mem_size == 4


def test_pinned_arrays(queue):
    pinned = cl.pinned_empty(queue.context, (2, 300_000), np.float32)
    pinned[...] = numbers(2, 300_000)
    buffer = cl.Buffer.copy_of(queue.context, pinned)
    row = pinned[0]
    del pinned
    buffer.read(queue, row, start=300_000)
    assert_array_equal(row, numbers(2, 300_000)[1])


def test_a_buffer_opens_as_a_file(queue):
    data = numbers(400, 500)
    saved = io.BytesIO()
    np.save(saved, data)
    buffer = cl.Buffer(queue.context, saved.tell())
    with buffer.open(queue) as file:
        np.save(file, data)
        with pytest.raises(OSError, match=f"buffer of {buffer.size}"):
            file.write(b"more")
        file.seek(0)
        assert_array_equal(np.load(file), data)
        file.seek(0)
        assert hashlib.file_digest(file, "md5").digest() == hashlib.md5(saved.getvalue()).digest()
        file.seek(0)
        shutil.copyfileobj(file, copy := io.BytesIO(), 1000)
        assert copy.getvalue() == saved.getvalue()
        assert io.BufferedReader(buffer.open(queue)).read(6) == b"\x93NUMPY"
        file.seek(-8, io.SEEK_END)
        file.read(4)
        buffer.fill(queue, 10)
        assert list(file) == [b"\n"] * 4
    with pytest.raises(ValueError, match="closed file"):
        file.read(1)


@given(
    st.lists(st.tuples(st.sampled_from(["read", "readline", "seek", "write"]), st.integers(0, 70)))
)
def test_a_stream_behaves_as_bytes_io(queue, actions):
    content = b"one\ntwo\n\nthree" * 4
    model, file = io.BytesIO(content), cl.Buffer.copy_of(queue.context, content).open(queue)
    for action, n in actions:
        argument = (
            bytes([n]) * max(min(n, len(content) - model.tell()), 0) if action == "write" else n
        )
        assert getattr(file, action)(argument) == getattr(model, action)(argument)
        assert file.tell() == model.tell()
