"""The host and kernels agree on a pixel's colour, in every channel order and Pillow mode."""

import io

import numpy as np
import PIL.Image
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cffi_cl as cl
import cffi_cl.array as xp
from cffi_cl import raw
from support import needs, shared_between_tests

SOURCE = """
kernel void look(global float4 *out, read_only image2d_t image) {
    *out = read_imagef(image, (int2)(0, 0));
}
kernel void paint(write_only image2d_t image, float4 color) {
    write_imagef(image, (int2)(0, 0), color);
}"""
program_for = shared_between_tests(lambda context: cl.Program(context, SOURCE))
COLOR = (200, 100, 50)


def seen(queue, image):
    """A kernel's red, green, blue and alpha of the first pixel, from 0 to 255."""
    out = cl.Buffer(queue.context, 4, np.float32)
    program_for(queue.context)["look"](queue, out, image, global_size=1)
    return np.rint(out.read(queue) * 255).tolist()


def order_of(queue, name):
    order = getattr(raw, f"CL_{name}")
    formats = cl.Image.supported_formats(queue.context)
    needs((order, raw.CL_UNORM_INT8) in formats, f"{name} images")
    return order


@pytest.mark.parametrize("name", ["RGBA", "BGRA", "ARGB", "ABGR", "sRGBA", "sBGRA"])
def test_three_channels_are_those_of_the_order_without_its_alpha(queue, name):
    order, letters = order_of(queue, name), name.lstrip("s").replace("A", "")

    def check(*pixel):
        rgb = np.array([pixel[letters.index(letter)] for letter in "RGB"])
        light = ((rgb / 255 + 0.055) / 1.055) ** 2.4 * 255 if name[0] == "s" else rgb
        assert_allclose(seen(queue, image), [*light, 255], atol=1)
        out = np.zeros((2, 2, 3), "u1")
        image.enqueue_read(queue, out).wait()
        with image.map(queue, "r") as view:
            for pixels in (out, view, image.read(queue)):
                assert pixels[0, 0].tolist() == list(pixel)

    image = cl.Image.copy_of(queue.context, np.full((2, 2, 3), COLOR, "u1"), order=order)
    check(*COLOR)
    image.write(queue, np.full((2, 2, 3), (60, 120, 180), "u1"))
    check(60, 120, 180)
    image.fill(queue, (70, 140, 210))
    check(70, 140, 210)
    with image.map(queue) as view:
        view[0, 0] = 80, 160, 240
    check(80, 160, 240)
    if name[0] != "s":
        program_for(queue.context)["paint"](queue, image, (0.2, 0.4, 0.6, 1), global_size=1)
        check(*({"R": 51, "G": 102, "B": 153}[letter] for letter in letters))


def with_palette(mode="P", value=1, palette_mode="RGB"):
    picture = PIL.Image.new(mode, (3, 2), value)
    count = len(palette_mode)
    picture.putpalette([0] * count + [*COLOR, 77][:count], palette_mode)
    return picture


def reopened(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return PIL.Image.open(file)


def flat(mode, value):
    return PIL.Image.new(mode, (3, 2), value)


PICTURES = {
    "P": (with_palette, COLOR),
    "P from a GIF": (lambda: reopened(with_palette(), "GIF"), COLOR),
    "P with a clear entry": (lambda: reopened(with_palette(), transparency=1), (*COLOR, 0)),
    "P with alphas": (lambda: reopened(with_palette(), transparency=b"\0\x4d"), (*COLOR, 77)),
    "P with an RGBA palette": (lambda: with_palette(palette_mode="RGBA"), (*COLOR, 77)),
    "PA": (lambda: with_palette("PA", (1, 77)), (*COLOR, 77)),
    "RGB": (lambda: flat("RGB", COLOR), COLOR),
    "RGB with a key": (lambda: reopened(flat("RGB", COLOR), transparency=COLOR), (*COLOR, 0)),
    "RGBA": (lambda: flat("RGBA", (*COLOR, 77)), (*COLOR, 77)),
    "RGBX": (lambda: flat("RGBX", (*COLOR, 9)), (*COLOR, 255)),
}


@pytest.mark.parametrize("name", ["RGBA", "BGRA", "ARGB"])
@pytest.mark.parametrize("kind", PICTURES)
def test_a_kernel_sees_a_pictures_colours(queue, kind, name):
    (make, pixel), order = PICTURES[kind], order_of(queue, name)
    written = cl.Image(queue.context, (2, 3, len(pixel)), "u1", order=order)
    written.write(queue, make())
    for image in (written, cl.Image.copy_of(queue.context, make(), order=order)):
        assert image.shape == (2, 3, len(pixel))
        assert seen(queue, image) == [*pixel, 255][:4]


@pytest.mark.parametrize(
    ("make", "pixel", "dtype"),
    [
        (lambda: flat("1", 1), 255, "u1"),
        (lambda: flat("L", 7), 7, "u1"),
        (lambda: flat("LA", (7, 9)), [7, 9], "u1"),
        (lambda: reopened(flat("L", 7), transparency=7), [7, 0], "u1"),
        (lambda: PIL.Image.frombytes("I;16", (3, 2), b"\2\1" * 6), 258, "u2"),
        (lambda: PIL.Image.frombytes("I;16B", (3, 2), b"\1\2" * 6), 258, "u2"),
        (lambda: flat("I", -70000), -70000, "i4"),
        (lambda: flat("F", 0.5), 0.5, "f4"),
    ],
)
def test_grey_pictures_keep_their_levels(queue, make, pixel, dtype):
    try:
        image = cl.Image.copy_of(queue.context, make())
    except cl.UnsupportedError:
        pytest.skip("no such format")
    assert (image.dtype, image.read(queue)[1, 2].tolist()) == (dtype, pixel)


@pytest.mark.parametrize(
    ("mode", "cure"),
    [*((mode, "RGB") for mode in ("CMYK", "YCbCr", "LAB", "HSV")), ("La", "LA"), ("RGBa", "RGBA")],
)
def test_other_colour_spaces_are_refused_with_a_cure(queue, mode, cure):
    picture = PIL.Image.new(mode, (3, 2))
    image = cl.Image(queue.context, (2, 3, 4), "u1")
    for use in (
        lambda: cl.Image.copy_of(queue.context, picture),
        lambda: image.write(queue, picture),
    ):
        with pytest.raises(ValueError, match=rf"mode {mode}.*convert\('{cure}'\).*np.asarray"):
            use()
    assert picture.convert(cure).mode == cure


def test_transparency_that_no_mode_can_hold_is_refused(queue):
    with pytest.raises(ValueError, match=r"transparency.*np\.asarray"):
        cl.Image.copy_of(queue.context, reopened(flat("I;16", 258), transparency=258))


@pytest.mark.parametrize("mode", ["1", "P", "CMYK", "I;16B"])
def test_buffers_and_arrays_take_a_picture_as_numpy_does(queue, mode):
    picture = flat(mode, 1)
    expected, x = np.asarray(picture), xp.asarray(picture, device=queue)
    assert_array_equal(cl.Buffer.copy_of(queue.context, picture).read(queue), expected)
    assert_array_equal(x.astype("i4").get(), expected.astype("i4"))
    assert (int(x.sum()), int((x == 1).sum())) == (expected.sum(), (expected == 1).sum())
