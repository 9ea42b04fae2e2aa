"""A byte-swapped array keeps its values. A byte-swapped dtype for a device's memory is refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cffi_cl as cl
import cffi_cl.array as xp

Pair = cl.struct_dtype("Pair", [("a", "int", 2), ("b", "float")])
SWAPPED = np.dtype("f4").newbyteorder()


def ones(queue):
    return xp.ones(4, "f4", device=queue)


def raw_bytes(queue):
    return cl.Buffer.copy_of(queue.context, bytes(48))


TAKERS = {
    "Buffer": lambda q, d: cl.Buffer(q.context, 4, d),
    "Buffer.view": lambda q, d: raw_bytes(q).view(d),
    "copy_of bytes": lambda q, d: cl.Buffer.copy_of(q.context, bytes(48), d),
    "copy_of a list": lambda q, d: cl.Buffer.copy_of(q.context, [1, 2], d),
    "copy_of an array": lambda q, d: cl.Buffer.copy_of(q.context, np.ones(4, "f4"), d),
    "Image": lambda q, d: cl.Image(q.context, (2, 2), d),
    "svm_empty": lambda q, d: cl.svm_empty(q.context, 4, d),
    "usm_empty": lambda q, d: cl.usm_empty(q.context, 4, d),
    "usm_device_empty": lambda q, d: cl.usm_device_empty(q.context, 4, d),
    "Pipe": lambda q, d: cl.Pipe(q.context, 4, d),
    "LocalMemory": lambda q, d: cl.LocalMemory(4, d),
    "struct_dtype": lambda q, d: cl.struct_dtype("S", {"x": d}),
    "asarray": lambda q, d: xp.asarray([1, 2], d, device=q),
    "asarray of a buffer": lambda q, d: xp.asarray(raw_bytes(q), d, device=q),
    "array": lambda q, d: xp.array(np.ones(2, "f4"), d, device=q),
    "empty": lambda q, d: xp.empty(2, d, device=q),
    "zeros": lambda q, d: xp.zeros(2, d, device=q),
    "zeros_like": lambda q, d: xp.zeros_like(ones(q), d),
    "arange": lambda q, d: xp.arange(2, dtype=d, device=q),
    "linspace": lambda q, d: xp.linspace(0, 1, dtype=d, device=q),
    "eye": lambda q, d: xp.eye(2, dtype=d, device=q),
    "astype": lambda q, d: ones(q).astype(d),
    "fused astype": lambda q, d: xp.fuse(lambda x: x.astype(d))(ones(q)),
    "Array.view": lambda q, d: ones(q).view(d),
    "sum": lambda q, d: ones(q).sum(dtype=d),
    "np.sum": lambda q, d: np.sum(ones(q), dtype=d),
    "mean": lambda q, d: ones(q).mean(dtype=d),
    "std": lambda q, d: ones(q).std(dtype=d),
    "cumsum": lambda q, d: xp.cumsum(ones(q), dtype=d),
    "random": lambda q, d: xp.random.default_rng(device=q).random(2, d),
    "integers": lambda q, d: xp.random.default_rng(device=q).integers(5, dtype=d),
    "ElementwiseKernel": lambda q, d: xp.ElementwiseKernel(
        "y = x", inputs={"x": d}, outputs={"y": "f4"}
    ),
    "ReductionKernel": lambda q, d: xp.ReductionKernel("a + b", neutral="0", dtype=d),
    "ScanKernel": lambda q, d: xp.ScanKernel("a + b", neutral="0", dtype=d),
}


@pytest.mark.parametrize("taker", TAKERS)
def test_a_swapped_dtype_is_refused_with_a_cure(queue, taker):
    inside_a_field = np.dtype([("a", SWAPPED, 2)])
    vector = cl.vector_dtype("float4").newbyteorder()
    for dtype in (SWAPPED, Pair.newbyteorder(), vector, inside_a_field):
        with pytest.raises(TypeError, match=r"byte-swapped.*newbyteorder.*frombuffer"):
            TAKERS[taker](queue, dtype)


@pytest.mark.parametrize("dtype", ["u2", "f4", "c8", Pair])
def test_a_swapped_array_gives_what_a_native_one_does(queue, dtype):
    context, clean = queue.context, np.arange(1, 7).astype(dtype)
    swapped = clean.astype(clean.dtype.newbyteorder())
    written = cl.Buffer(context, 6, swapped.dtype.newbyteorder("="))
    written.write(queue, swapped)
    copies = [
        written.read(queue),
        cl.Buffer.copy_of(context, swapped).read(queue),
        cl.Buffer.copy_of(context, swapped, swapped.dtype).read(queue),
        xp.asarray(swapped, device=queue).get(),
        xp.asarray(swapped, swapped.dtype, device=queue).get(),
        xp.array(swapped, clean.dtype, device=queue).get(),
    ]
    for copy in copies:
        assert_array_equal(copy, clean, strict=True)
    assert written.read(queue, np.zeros_like(swapped)).tobytes() == swapped.tobytes()
    for own in (None, swapped.dtype):
        assert xp.empty_like(swapped, own, device=queue).dtype == clean.dtype


def test_a_swapped_array_is_an_operand_a_model_a_value_and_a_picture(queue):
    swapped = np.arange(4).astype(SWAPPED)
    assert (ones(queue) + swapped).tolist() == [1, 2, 3, 4]
    assert (ones(queue) * swapped[2:3].reshape(())).tolist() == [2] * 4
    assigned = ones(queue)
    assigned[swapped[:0:-1].astype(">i4")] = swapped[:3]
    assert assigned.tolist() == [1, 2, 1, 0]
    assert xp.concat([ones(queue)[:1], swapped]).tolist() == [1, 0, 1, 2, 3]
    assert xp.ones_like(swapped, device=queue).tolist() == [1] * 4
    assert xp.full(4, swapped, device=queue).tolist() == [0, 1, 2, 3]
    assert np.asarray(ones(queue), SWAPPED).tobytes() == np.ones(4, SWAPPED).tobytes()
    image = cl.Image.copy_of(queue.context, swapped.reshape(1, 1, 4))
    assert image.read(queue).tolist() == [[[0, 1, 2, 3]]]


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_host_array_has_the_byte_order_that_was_asked_for(queue, is_pinned):
    host = cl.pinned_empty(queue.context, 2, ">u2") if is_pinned else cl.aligned_empty(2, ">u2")
    host.view("u1")[:] = [0, 1, 0, 2]
    buffer = cl.Buffer.copy_of(queue.context, host)
    assert buffer.read(queue).tolist() == [1, 2]
    buffer.fill(queue, 3)
    buffer.enqueue_read(queue, host).wait()
    assert host.tobytes() == bytes([0, 3, 0, 3])
