"""An image's type, size and format, and how they correspond to a NumPy shape and dtype."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from cffi_cl._driver.string_for import string_for
from cffi_cl._generated import constants as c
from cffi_cl._memory.host.dtypes import DType

# (dimensions, is an array) -> the object's type, and the kernel parameter's.
TYPES = {
    (1, False): c.CL_MEM_OBJECT_IMAGE1D,
    (2, False): c.CL_MEM_OBJECT_IMAGE2D,
    (3, False): c.CL_MEM_OBJECT_IMAGE3D,
    (1, True): c.CL_MEM_OBJECT_IMAGE1D_ARRAY,
    (2, True): c.CL_MEM_OBJECT_IMAGE2D_ARRAY,
}
# Each type's name in OpenCL C, and the fields of cl_image_desc that hold its sizes, x first.
GEOMETRY = {
    c.CL_MEM_OBJECT_IMAGE1D: ("image1d_t", ("width",)),
    c.CL_MEM_OBJECT_IMAGE1D_BUFFER: ("image1d_buffer_t", ("width",)),
    c.CL_MEM_OBJECT_IMAGE1D_ARRAY: ("image1d_array_t", ("width", "array_size")),
    c.CL_MEM_OBJECT_IMAGE2D: ("image2d_t", ("width", "height")),
    c.CL_MEM_OBJECT_IMAGE2D_ARRAY: ("image2d_array_t", ("width", "height", "array_size")),
    c.CL_MEM_OBJECT_IMAGE3D: ("image3d_t", ("width", "height", "depth")),
}
# Each channel type's dtype, and the suffix of the read_image and write_image that suit it.
CHANNEL_TYPES = {
    c.CL_UNORM_INT8: ("u1", "f"),
    c.CL_UNORM_INT16: ("u2", "f"),
    c.CL_SIGNED_INT8: ("i1", "i"),
    c.CL_SIGNED_INT16: ("i2", "i"),
    c.CL_SIGNED_INT32: ("i4", "i"),
    c.CL_UNSIGNED_INT32: ("u4", "ui"),
    c.CL_HALF_FLOAT: ("f2", "f"),
    c.CL_FLOAT: ("f4", "f"),
    # Those above are the defaults for their dtypes.
    c.CL_UNSIGNED_INT8: ("u1", "ui"),
    c.CL_UNSIGNED_INT16: ("u2", "ui"),
    c.CL_SNORM_INT8: ("i1", "f"),
    c.CL_SNORM_INT16: ("i2", "f"),
}
_DEFAULT_ORDERS = {1: c.CL_R, 2: c.CL_RG, 3: c.CL_RGBA, 4: c.CL_RGBA}
_ORDER_CHANNELS = {
    **dict.fromkeys((c.CL_R, c.CL_A, c.CL_INTENSITY, c.CL_LUMINANCE, c.CL_DEPTH), 1),
    **dict.fromkeys((c.CL_RG, c.CL_RA), 2),
    **dict.fromkeys((c.CL_RGBA, c.CL_BGRA, c.CL_ARGB, c.CL_ABGR, c.CL_sRGBA, c.CL_sBGRA), 4),
}


class Layout(NamedTuple):
    object_type: int
    extents: tuple[int, ...]
    """In NumPy's order, without the channels."""
    pixel: tuple[int, ...]
    """The channels' axis as the host has it, if there is one."""
    dtype: DType
    order: int
    channel_type: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.extents + self.pixel

    @property
    def is_padded(self) -> bool:
        """Three channels are stored with an alpha, because few devices have formats of three."""
        return self.pixel == (3,) and self.order in _ORDER_CHANNELS

    @property
    def colors(self) -> slice:
        """The channels of a padded pixel that the host sees: all but the alpha."""
        return slice(1, 4) if self.order in (c.CL_ARGB, c.CL_ABGR) else slice(0, 3)

    @property
    def stored_pixel(self) -> tuple[int, ...]:
        return (4,) if self.is_padded else self.pixel

    @property
    def pixel_bytes(self) -> int:
        return (self.stored_pixel or (1,))[0] * self.dtype.itemsize

    @property
    def sampled_as(self) -> str:
        return CHANNEL_TYPES.get(self.channel_type, ("", "f"))[1]

    @property
    def opaque(self) -> float:
        """The alpha that a kernel reads as 1."""
        is_normalized = self.sampled_as == "f" and self.dtype.kind != "f"
        return np.iinfo(self.dtype).max if is_normalized else 1


@functools.lru_cache(maxsize=256)
def layout_for(
    shape: tuple[int, ...],
    dtype: DType,
    dimensions: int | None,
    array: bool,
    normalized: bool | None,
    order: int | None,
) -> Layout:
    if dimensions is None:
        has_channels = len(shape) - array >= 3 and shape[-1] <= 4
        dimensions = len(shape) - array - has_channels
    extents, pixel = shape[: dimensions + array], shape[dimensions + array :]
    channels = pixel[0] if pixel else 1
    fits = len(extents) == dimensions + array and len(pixel) <= 1 and channels in _DEFAULT_ORDERS
    if not fits or (dimensions, array) not in TYPES:
        raise ValueError(
            f"shape {shape} is no {dimensions}D image{' array' * array}: an image has 1 to 3 "
            "dimensions (an array of them 1 or 2), and then maybe an axis of 1 to 4 channels"
        )
    if not all(extents):
        raise ValueError(f"an image cannot be empty, but its shape is {shape}")
    order = _DEFAULT_ORDERS[channels] if order is None else order
    if _ORDER_CHANNELS.get(order) != (4 if channels == 3 else channels):
        raise ValueError(f"{format_name(order)} does not suit {channels} channels of {dtype}")
    channel_type = _channel_type(dtype, normalized)
    return Layout(TYPES[dimensions, array], extents, pixel, dtype, order, channel_type)


def layout_from_format(
    object_type: int, extents: tuple[int, ...], order: int, channel_type: int, pixel_bytes: int
) -> Layout:
    """The layout of an image that other code made. Packed pixels are left as bytes."""
    dtype = np.dtype(CHANNEL_TYPES.get(channel_type, ("u1",))[0])
    channels = pixel_bytes // dtype.itemsize
    return Layout(object_type, extents, (channels,) * (channels > 1), dtype, order, channel_type)


def channel_names(order: int) -> str:
    """Such as `"BGRA"`, in the order of memory."""
    return format_name(order).removeprefix("s")


def format_name(order: int, channel_type: int | None = None) -> str:
    name = string_for("cl_channel_order")(order)
    if channel_type is not None:
        name += "/" + string_for("cl_channel_type")(channel_type)
    return name.replace("CL_", "")


def _channel_type(dtype: DType, normalized: bool | None) -> int:
    for channel_type, (code, sampled_as) in CHANNEL_TYPES.items():
        is_normalized = sampled_as == "f" and dtype.kind != "f"
        if dtype == code and normalized in (None, is_normalized):
            return channel_type
    cure = "Convert the values with .astype(np.float32), or with an integer type that holds them"
    if dtype.kind == "c":
        cure = "For two channels, pass np.stack([z.real, z.imag], axis=-1, dtype=np.float32)"
    elif dtype.kind not in "biuf":
        cure = "Reinterpret the bytes as channels with .view(dtype)"
    raise TypeError(
        f"no image format holds {'normalized ' * bool(normalized)}{dtype}. There are float32, "
        f"float16, int32 and uint32, and 8- and 16-bit integers, normalized or not. {cure}."
    )
