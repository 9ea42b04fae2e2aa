import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cffi_cl as cl
from cffi_cl import raw
from support import keep_busy, needs, needs_asynchrony, shared_between_tests, supported

SOURCE = """
kernel void sample(global float4 *out, read_only image2d_t image, sampler_t how, float2 at) {
    *out = read_imagef(image, how, at);
}
kernel void count(global uint4 *out, read_only image2d_t image) {
    *out = read_imageui(image, (int2)(1, 0));
}
kernel void paint(write_only image2d_t image) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(image, at, (float4)(at.x, at.y, 0, 1));
}"""
program_for = shared_between_tests(lambda context: cl.Program(context, SOURCE))


def pixels(shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) % 251).astype(dtype).reshape(shape)


def sample(queue, image, at, **settings):
    out = cl.Buffer(queue.context, 4, np.float32)
    sampler = cl.Sampler(queue.context, **settings)
    program_for(queue.context)["sample"](queue, out, image, sampler, at, global_size=1)
    return out.read(queue)


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "kind"),
    [
        ((7, 4), "f4", {"dimensions": 1}, "IMAGE1D"),
        ((5, 7), "f4", {}, "IMAGE2D"),
        ((5, 7, 3), "u1", {}, "IMAGE2D"),
        ((5, 7, 4), "u2", {"normalized": False}, "IMAGE2D"),
        ((5, 7, 4), "u1", {"order": raw.CL_BGRA}, "IMAGE2D"),
        ((3, 5, 7, 4), "i4", {}, "IMAGE3D"),
        ((3, 7, 4), "f4", {"dimensions": 1, "array": True}, "IMAGE1D_ARRAY"),
        ((3, 5, 7, 4), "f4", {"array": True}, "IMAGE2D_ARRAY"),
    ],
)
def test_every_kind_of_image_reads_writes_fills_maps_and_copies(queue, shape, dtype, options, kind):
    model = pixels(shape, dtype)
    image = cl.Image.copy_of(queue.context, np.asfortranarray(model), **options)
    assert (image.shape, image.dtype, str(image.type)) == (shape, dtype, kind)
    assert image.width == image.global_size[0] == 7
    assert_array_equal(image.read(queue), model, strict=True)

    region = (slice(1, 3),) * len(image.global_size)
    model[region] = model[region] + 3
    image.write(queue, model[region], region=region)
    color = [9, 8, 7, 6][: shape[-1]] if shape[-1] < 7 else 9
    model[:1] = color
    image.fill(queue, color, region=np.s_[:1])
    with image.map(queue) as view:
        assert_array_equal(view, model)
        view[-1] = model[-1] = 1

    other = cl.Image(queue.context, shape, dtype, **options)
    stored = cl.Buffer(
        queue.context, model.size // shape[-1] * 4 if shape[-1] == 3 else model.size, dtype
    )
    image.copy_to(queue, stored)
    other.copy_from(queue, stored)
    image.copy_to(queue, other, region=np.s_[:1], dest_region=np.s_[1:2])
    model[1] = model[0]
    out = np.zeros_like(model)
    other.enqueue_read(queue, out).wait()
    assert_array_equal(out, model)
    adopted = cl.Image.from_int_ptr(other.int_ptr)
    assert (adopted.global_size, adopted.format) == (other.global_size, other.format)


def test_part_of_a_1d_array_to_and_from_a_buffer(queue):
    model = pixels((4, 7, 4), "f4")
    image = cl.Image.copy_of(queue.context, model, dimensions=1, array=True)
    part = cl.Buffer(queue.context, (2, 3, 4), "f4")
    image.copy_to(queue, part, region=np.s_[2:, 1:4])
    image.copy_from(queue, part, region=np.s_[1:3, 4:])
    model[1:3, 4:] = model[2:, 1:4]
    assert_array_equal(image.read(queue), model)


def test_rgb_pictures_sample_as_floats(queue):
    image = cl.Image.copy_of(queue.context, np.array([[[0, 51, 255], [255, 51, 255]]], np.uint8))
    assert_allclose(sample(queue, image, (0.5, 0.5)), [0, 0.2, 1, 1], atol=1e-6)
    assert_allclose(sample(queue, image, (1, 0.5), filter="linear"), [0.5, 0.2, 1, 1], atol=1e-2)
    wrapped = sample(queue, image, (1.75, 0.5), normalized_coords=True, addressing="repeat")
    assert wrapped[0] == 1


def test_a_kernel_writes_an_image_x_first(queue):
    image = cl.Image(queue.context, (2, 3, 4), access="w")
    program_for(queue.context)["paint"](queue, image, global_size=image.global_size)
    assert image.read(queue)[1, 2].tolist() == [2, 1, 0, 1]


def test_an_image_must_be_of_the_parameters_type(queue):
    data, out = pixels((1, 2, 4), np.uint8), cl.Buffer(queue.context, 4, np.uint32)
    count = program_for(queue.context)["count"]
    whole = cl.Image.copy_of(queue.context, data, normalized=False)
    count(queue, out, whole, global_size=1)
    assert out.read(queue).tolist() == [4, 5, 6, 7]
    frozen = cl.Image(queue.context, (1, 1, 4), access="r")
    with pytest.raises(ValueError, match=r"read-only.*read_only"):
        program_for(queue.context)["paint"](queue, frozen, global_size=1)
    with pytest.raises(TypeError, match=r"got an image3d_t.*image2d_t"):
        count(queue, out, cl.Image(queue.context, (2, 2, 2, 4), np.uint32), global_size=1)
    with pytest.raises(TypeError, match="got a Buffer"):
        count(queue, out, out, global_size=1)


def test_mistakes_say_what_would_work(queue):
    context = queue.context
    with pytest.raises(TypeError, match=r"float64.*float32"):
        cl.Image.copy_of(context, np.zeros((2, 2)))
    with pytest.raises(ValueError, match=f"image2d_max_width of {queue.device.image2d_max_width}"):
        cl.Image(context, (1, queue.device.image2d_max_width + 1, 4))
    with pytest.raises(ValueError, match=r"\(16 bytes\).*\(256 bytes\)"):
        cl.Image(context, (4, 4, 4)).read(queue, np.empty(4, np.float32))
    with pytest.raises(ValueError, match=r"16 bytes.*256"):
        cl.Image(context, (4, 4, 4)).copy_to(queue, cl.Buffer(context, 4, np.float32))
    with pytest.raises(ValueError, match="normalized_coords=True"):
        cl.Sampler(context, addressing="repeat")
    with pytest.raises(ValueError, match="nearest, linear"):
        cl.Sampler(context, filter="cubic")
    formats = cl.Image.supported_formats(context)
    assert (cl.enums.ChannelOrder.RGBA, cl.enums.ChannelType.FLOAT) in formats
    needs((raw.CL_ABGR, raw.CL_FLOAT) not in formats, "a missing format")
    with pytest.raises(cl.UnsupportedError, match=r"no ABGR/FLOAT.*RGBA/FLOAT"):
        cl.Image(context, (2, 2, 4), order=raw.CL_ABGR)


def test_a_sampler_may_be_dropped_while_pending_and_be_recorded(queue, kernels):
    needs_asynchrony()
    context, launch = queue.context, program_for(queue.context)["sample"]
    image, out = cl.Image.copy_of(context, np.ones((2, 2, 4), "f4")), cl.Buffer(context, 4, "f4")
    for _ in range(4):
        keep_busy(queue, kernels, 0.01)
        launch(queue, out, image, cl.Sampler(context), (-3, 0), global_size=1)
        others = [cl.Sampler(context, addressing="clamp") for _ in range(8)]
        assert out.read(queue).tolist() == [1] * 4
    with cl.Recording(queue) as recording:
        launch(recording, out, image, others[0], (-3, 0), global_size=1)
    recording(queue)
    assert out.read(queue).tolist() == [0] * 4


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("kind", ["1D", "1D over a buffer", "adopted", "1D array", "2D"])
def test_fills_and_copies_that_overlap(queue, kind, is_recorded):
    context, model = queue.context, pixels((6, 3, 4) if kind in ("2D", "1D array") else (6, 4))
    options = {"dimensions": 1 + (kind == "2D"), "array": kind == "1D array"}
    plain = cl.Image.copy_of(context, -model, **options)
    if kind in ("1D over a buffer", "adopted"):
        image = cl.Image.from_buffer(cl.Buffer.copy_of(context, model), dimensions=1)
        image = cl.Image.from_int_ptr(image.int_ptr) if kind == "adopted" else image
    else:
        image = cl.Image.copy_of(context, model, **options)
    spare = cl.Buffer(context, model[:2].shape, "f4")
    with cl.Recording(queue) as recording:
        target = recording if is_recorded else queue
        image.copy_to(target, image, region=np.s_[:4], dest_region=np.s_[1:5])
        image.copy_to(target, image, region=np.s_[5:], dest_region=np.s_[:1])
        image.copy_to(target, spare, region=np.s_[2:4])
        image.copy_from(target, spare, region=np.s_[4:])
        image.fill(target, [1, 2, 3, 4], region=np.s_[1:2])
        plain.copy_to(target, image, region=np.s_[5:], dest_region=np.s_[2:3])
        image.copy_to(target, plain)
    recording(queue)
    expected = model[[5, 0, 1, 2, 1, 2]]
    expected[1], expected[2] = [1, 2, 3, 4], -model[5]
    assert_array_equal(image.read(queue), expected)
    assert_array_equal(plain.read(queue), expected)


def test_a_2d_image_refuses_a_wrapped_array_that_is_not_aligned(queue):
    has = "cl_khr_image2d_from_buffer" in queue.device.extensions
    needs(has and queue.device.shares_host_memory, "2D images over the host's memory")
    host = cl.aligned_empty(2049, "f4")[1:].reshape(8, 64, 4)
    with pytest.raises(ValueError, match="aligned_empty"):
        cl.Image.from_buffer(cl.Buffer.wrap(queue.context, host))


@pytest.mark.parametrize("shape", [(64, 4), (2, 64, 4)])
def test_an_image_over_a_buffer_sees_its_changes(queue, shape):
    needs(len(shape) == 2 or "cl_khr_image2d_from_buffer" in queue.device.extensions, "2D")
    buffer = cl.Buffer.copy_of(queue.context, pixels(shape))
    image = cl.Image.from_buffer(buffer, dimensions=len(shape) - 1)
    buffer.fill(queue, 5, count=4)
    expected = buffer.read(queue)
    del buffer
    assert_array_equal(image.read(queue), expected)


@pytest.mark.parametrize("how", ["read", "write", "copy", "copy over buffers"])
def test_a_region_as_tall_as_the_image_is_wide(queue, how):
    host, part = pixels((64, 64, 4)), np.s_[:, 3:8]
    result, expected = 0 * host, 0 * host
    expected[part] = host[part]
    if "buffers" in how:
        buffers = [cl.Buffer.copy_of(queue.context, array) for array in (host, result)]
        source, dest = (supported(cl.Image.from_buffer, buffer) for buffer in buffers)
    else:
        source, dest = (cl.Image.copy_of(queue.context, array) for array in (host, result))
    if how == "read":
        source.read(queue, result[part], region=part)
    elif how == "write":
        dest.write(queue, host[part], region=part)
    else:
        source.copy_to(queue, dest, region=part, dest_region=part)
    assert_array_equal(result if how == "read" else dest.read(queue), expected)


def test_a_copy_into_the_middle_of_an_image_over_a_buffer(queue):
    buffer = cl.Buffer.copy_of(queue.context, expected := np.zeros(64, np.float32))
    dest, host = supported(cl.Image.from_buffer, buffer), pixels(4) + 1
    cl.Image.copy_of(queue.context, host).copy_to(queue, dest, dest_region=np.s_[5:9])
    expected[5:9] = host
    assert_array_equal(buffer.read(queue), expected)


@pytest.mark.parametrize("part", [np.s_[:4, :], np.s_[1:3, 5:8], np.s_[15:, 60:]])
def test_copies_to_and_from_a_2d_image_over_a_buffer(queue, part):
    context, host = queue.context, pixels((16, 64)) + 1
    expected = np.zeros_like(host)
    expected[part] = host[part]
    buffers = [cl.Buffer.copy_of(context, 0 * host) for _ in range(2)]
    first, second = (supported(cl.Image.from_buffer, buffer) for buffer in buffers)
    plain, packed = cl.Image.copy_of(context, 0 * host), cl.Buffer.copy_of(context, host[part])
    first.copy_from(queue, packed, region=part)
    first.copy_to(queue, plain, region=part, dest_region=part)
    plain.copy_to(queue, second, region=part, dest_region=part)
    for memory in (*buffers, plain):
        assert_array_equal(memory.read(queue), expected)


def test_an_image_over_a_sub_buffer_starts_where_that_does(queue):
    step = queue.device.mem_base_addr_align  # In floats, more than any driver's alignment.
    whole = cl.Buffer.copy_of(queue.context, host := pixels(step + 512))
    image = supported(cl.Image.from_buffer, whole.sub_buffer(step, 512).reshape(2, 64, 4))
    found = sample(queue, image, (1.5, 0.5))
    assert_array_equal(found, host[step + 4 : step + 8])
