"""Images: making them, in formats that the devices have."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls, quirks
from cffi_cl._generated import constants as c
from cffi_cl._generated.enums import factory
from cffi_cl._generated.queries import ImageQueries
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.commands.copy import allocation_flags
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import Shape
from cffi_cl._memory.host.pictures import pixels_of
from cffi_cl._memory.image_commands import ImageCommands
from cffi_cl._memory.image_layout import (
    GEOMETRY,
    TYPES,
    Layout,
    format_name,
    layout_for,
    layout_from_format,
)
from cffi_cl._memory.memory_object import access_of, check_size, memory_flags
from cffi_cl._memory.storage import Kind, Storage, kind_of
from cffi_cl._runtime.context import Context, check_context
from cffi_cl._runtime.properties import Properties
from cffi_cl.errors import UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Image(ImageCommands, ImageQueries, types=tuple(GEOMETRY)):
    """An uninitialised image: pixels that kernels reach with `read_imagef` and its relatives.

    Parameters
    ----------
    context
        The context whose queues and kernels will use it.
    shape
        In NumPy's order, such as `(height, width, channels)`. With three or more axes, a last one
        of up to 4 is the channels. Three channels are stored as four, with an opaque alpha.
    dtype
        The type of a channel: float32, float16, or an integer of up to 32 bits.
    dimensions
        1, 2 or 3, where the shape leaves doubt. An axis after those is the channels.
    array
        Whether the first axis counts the layers of an image array.
    normalized
        Whether kernels see 8-bit and 16-bit integers as floats, in [0, 1] or, if signed, in [-1,
        1]. By default they do for uint8 and uint16.
    order
        A `ChannelOrder`. By default it is R, RG or RGBA, by the number of channels. Three channels
        are those of the order without its alpha.
    access
        What kernels may do with it: `"rw"`, `"r"` or `"w"`.
    flags, properties
        As in `Buffer`.

    Raises
    ------
    UnsupportedError
        If a device has no images, or none of this format. The message lists similar ones.
    ValueError
        If the shape is that of no image, or is above a device's limit.

    Examples
    --------
    >>> picture = cl.Image(context, (480, 640, 3), np.uint8)
    >>> picture.fill(queue, (255, 128, 0))
    >>> picture.read(queue)[0, 0].tolist()
    [255, 128, 0]
    >>> picture.global_size
    (640, 480)
    """

    def __init__(
        self,
        context: Context,
        shape: Shape,
        dtype: DTypeLike = np.float32,
        *,
        dimensions: int | None = None,
        array: bool = False,
        normalized: bool | None = None,
        order: int | None = None,
        access: str = "rw",
        flags: int = 0,
        properties: Properties = None,
    ) -> None:
        self._layout = layout_for(
            *ndarrays.layout(shape, dtype), dimensions, array, normalized, order
        )
        self._allocate(context, memory_flags(access, flags), properties)

    @classmethod
    def copy_of(
        cls,
        context: Context,
        host: object,
        *,
        dimensions: int | None = None,
        array: bool = False,
        normalized: bool | None = None,
        order: int | None = None,
        access: str = "rw",
        flags: int = 0,
        properties: Properties = None,
    ) -> Self:
        """Make an image with the shape, dtype and contents of an array or a Pillow picture.

        Parameters
        ----------
        host
            The pixels, which are copied before this returns. A picture with a palette gives its
            colours. One in another colour space, such as CMYK, raises `ValueError`.
        context, dimensions, array, normalized, order, access, flags, properties
            As in `Image`.

        Examples
        --------
        >>> cl.Image.copy_of(context, np.zeros((48, 64, 4), np.float32)).width
        64
        """
        pixels = ndarrays.plain(ndarrays.as_array(pixels_of(host, order))[0])
        self = object.__new__(cls)
        self._layout = layout_for(pixels.shape, pixels.dtype, dimensions, array, normalized, order)
        flags = memory_flags(access, flags) | c.CL_MEM_COPY_HOST_PTR
        self._allocate(context, flags, properties, ndarrays.pointer_to(self._stored(pixels)))
        return self

    @classmethod
    def from_buffer(
        cls, buffer: Buffer, *, dimensions: int | None = None, normalized: bool | None = None
    ) -> Self:
        """Make a 1D or 2D image over a buffer's own memory, with its shape and dtype.

        Parameters
        ----------
        buffer
            It cannot have three channels. For a 2D image, its width must be a multiple of the
            device's `image_pitch_alignment`.
        dimensions, normalized
            As in `Image`.

        Raises
        ------
        UnsupportedError
            For a 2D image, if a device lacks `cl_khr_image2d_from_buffer`.
        """
        if not isinstance(buffer, Buffer):
            raise TypeError(
                f"from_buffer() takes a Buffer, not {type(buffer).__name__}. For the host's data "
                "use Image.copy_of, and for an array of cffi_cl.array pass its .buffer"
            )
        context, theirs = buffer._context, buffer._argument
        layout = layout_for(
            buffer.shape, buffer.dtype or ndarrays.BYTE, dimensions, False, normalized, None
        )
        if len(layout.extents) > 2 or layout.pixel == (3,):
            raise ValueError(f"an image over a buffer is 1D or 2D, and not RGB; got {buffer.shape}")
        if len(layout.extents) == 1:
            layout = layout._replace(object_type=c.CL_MEM_OBJECT_IMAGE1D_BUFFER)
        for device in context.devices if len(layout.extents) == 2 else ():
            device.require(
                "cl_khr_image2d_from_buffer" in device.extensions, "cl_khr_image2d_from_buffer"
            )
            if layout.extents[1] % (device.image_pitch_alignment or 1):
                raise ValueError(f"the width must be a multiple of {device.image_pitch_alignment}")
            step = device.image_base_address_alignment * layout.pixel_bytes or 1
            if theirs.offset % step and not theirs.mover:
                raise ValueError(
                    f"the buffer must start at a multiple of {step} bytes; "
                    "cl.aligned_empty() gives an array that does"
                )
        if quirks.NO_IMAGE_OVER_SUB_BUFFER in context._state.quirks:
            context.devices[0].require(not theirs.owner, "images over sub-buffers")
        self = object.__new__(cls)
        self._layout = layout
        self._allocate(context, 0, None, calls.NULL, theirs)
        return self

    @staticmethod
    def supported_formats(
        context: Context, *, dimensions: int = 2, array: bool = False, access: str = "rw"
    ) -> list[tuple[int, int]]:
        """Return the `(ChannelOrder, ChannelType)` pairs that a context's images can have.

        Parameters
        ----------
        context, dimensions, array, access
            The kind of image, as in `Image`.

        Examples
        --------
        >>> rgba = (cl.enums.ChannelOrder.RGBA, cl.enums.ChannelType.FLOAT)
        >>> rgba in cl.Image.supported_formats(context)
        True
        """
        check_context(context)
        if (dimensions, array) not in TYPES:
            raise ValueError(f"there is no {dimensions}D image{' array' * array}")
        formats = _formats(context, TYPES[dimensions, array], memory_flags(access, 0))
        order, channel_type = map(factory.by_group, ("cl_channel_order", "cl_channel_type"))
        return [(order(first), channel_type(second)) for first, second in formats]

    def _allocate(
        self,
        context: Context,
        flags: int,
        properties: Properties,
        data: CData = calls.NULL,
        base: Storage | None = None,
    ) -> None:
        layout = self._layout
        _check_supported(context, layout, flags)
        structs = _structs(layout, base.handle) if base else _known_structs(layout)
        flags |= 0 if base or data else allocation_flags(context._state)
        self._create_with(context, "clCreateImage", properties, (flags, *structs, data))
        self._hold(base.kind.access if base else access_of(flags), base)

    def _hold(self, access: str, base: Storage | None) -> None:
        is_moved = bool(base and base.mover)
        storage = self._store(
            *_kind_and_size(self._state.identity, self._layout, access, is_moved), is_new=not base
        )
        if base:
            storage.root, storage.offset, storage.owner = base.root, base.offset, base
            storage.host, storage.mover, storage.block = base.host, base.mover, base.block

    def _learn(self) -> None:
        extents = tuple(getattr(self, field) for field in reversed(GEOMETRY[self.type][1]))
        self._layout = layout_from_format(self.type, extents, *self.format, self.element_size)
        is_over_buffer = self.type == c.CL_MEM_OBJECT_IMAGE1D_BUFFER
        buffer = self.associated_memobject if is_over_buffer else None
        self._hold(access_of(self.flags), buffer._argument if buffer else None)

    def new_ref(self) -> Self:
        """Return another wrapper of the same image, which stays open when this one is closed."""
        other = self._retained(self._context, self._handle)
        other._layout = self._layout
        other._hold(self._argument.kind.access, self._argument.owner)
        return other

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that `read` gives, such as `(height, width, channels)`."""
        return self._layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of one channel."""
        return self._layout.dtype

    @property
    def global_size(self) -> tuple[int, ...]:
        """The global size that gives a launch one work-item per pixel, with x first."""
        return self._layout.extents[::-1]

    def _twin(self) -> Self:
        other = object.__new__(type(self))
        other._layout, base = self._layout, None
        if self._layout.object_type == c.CL_MEM_OBJECT_IMAGE1D_BUFFER:
            base = Buffer(self._context, self._argument.nbytes)._argument
        other._allocate(self._context, 0, None, calls.NULL, base)
        return other

    def _describe(self) -> str:
        name = format_name(self._layout.order, self._layout.channel_type)
        return f"{self._argument.kind.form} {self.shape} {name} {super()._describe()}"


def _structs(layout: Layout, buffer: CData = calls.NULL) -> tuple[CData, CData]:
    """The format and the description that `clCreateImage` takes."""
    fields = (f"image_{field}" for field in GEOMETRY[layout.object_type][1])
    description = calls.new("cl_image_desc *", dict(zip(fields, layout.extents[::-1], strict=True)))
    description.image_type, description.buffer = layout.object_type, buffer
    return calls.new("cl_image_format *", [layout.order, layout.channel_type]), description


_known_structs = functools.lru_cache(maxsize=256)(_structs)


@functools.lru_cache(maxsize=256)
def _kind_and_size(
    context: object, layout: Layout, access: str, is_moved: bool
) -> tuple[Kind, int]:
    form = GEOMETRY[layout.object_type][0]
    if layout.order == c.CL_DEPTH:
        form = form.removesuffix("t") + "depth_t"
    kind = kind_of(context, form, layout.dtype, access=access, is_moved=is_moved)
    return kind, math.prod(layout.extents) * layout.pixel_bytes


class _Supported(dict[tuple[int, int], list[tuple[int, int]]]):
    """A context's image formats, by the type of image and the kernels' access."""

    last: tuple[Layout, int] | None = None
    """The last layout and flags that were found to be supported."""


def _formats(context: Context, object_type: int, flags: int) -> list[tuple[int, int]]:
    key = (object_type, flags & (c.CL_MEM_READ_ONLY | c.CL_MEM_WRITE_ONLY) or c.CL_MEM_READ_WRITE)
    if key not in (known := context._state.attached[_Supported]):
        for device in context.devices:
            device.require(device.image_support, "images")
        arguments = ("cl_image_format", context._handle, key[1], object_type)
        found = calls.listed(context._api, "clGetSupportedImageFormats", *arguments)
        known[key] = [(f.image_channel_order, f.image_channel_data_type) for f in found]
    return known[key]


def _check_supported(context: Context, layout: Layout, flags: int) -> None:
    check_context(context)
    if (layout, flags) == context._state.attached[_Supported].last:
        return
    formats = _formats(context, layout.object_type, flags)
    if (layout.order, layout.channel_type) not in formats:
        near = [f for f in formats if layout.order == f[0] or layout.channel_type == f[1]]
        raise UnsupportedError(
            f"the device has no {format_name(layout.order, layout.channel_type)} images. "
            f"It has {', '.join(format_name(*f) for f in near or formats)}.",
            code=c.CL_IMAGE_FORMAT_NOT_SUPPORTED,
        )
    name, fields = GEOMETRY[layout.object_type]
    for field, extent in zip(fields, reversed(layout.extents), strict=True):
        limit = f"image{3 if name == 'image3d_t' else 2}d_max_{field}"
        limit = "image_max_array_size" if field == "array_size" else limit
        limit = "image_max_buffer_size" if name == "image1d_buffer_t" else limit
        most = min(map(operator.attrgetter(limit), context.devices))
        if extent > most:
            raise ValueError(
                f"the image's {field} is {extent}, above the device's {limit} of {most}"
            )
    check_size(context, math.prod(layout.extents) * layout.pixel_bytes)
    context._state.attached[_Supported].last = (layout, flags)
