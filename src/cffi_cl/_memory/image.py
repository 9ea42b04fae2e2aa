"""Images."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._generated import constants as c
from cffi_cl._generated.enums import factory
from cffi_cl._generated.queries import ImageQueries
from cffi_cl._memory import arrays, mapping, transfers
from cffi_cl._memory.arrays import Array, Shape
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.commands import Command, Mapped, Step
from cffi_cl._memory.copying import check_same_context, hides_from_host
from cffi_cl._memory.downloads import note_written
from cffi_cl._memory.dtypes import DType
from cffi_cl._memory.image_layout import (
    GEOMETRY,
    TYPES,
    Layout,
    format_name,
    layout_for,
    layout_from_format,
)
from cffi_cl._memory.memory_object import (
    MemoryObject,
    access_of,
    check_size,
    creation,
    memory_flags,
)
from cffi_cl._memory.storage import ALIGNED, Storage, kind_of, writable
from cffi_cl._runtime.context import Context, check_context
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.lane import Lane
from cffi_cl._runtime.properties import Properties
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.recorder import Recorder
from cffi_cl.errors import UnsupportedError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Slices = slice | tuple[slice, ...] | None


class Image(MemoryObject, ImageQueries, types=tuple(GEOMETRY)):
    """An uninitialised image, with a shape in NumPy's order: `(height, width, channels)`.

    With three or more axes, a last one of up to 4 is the channels; `dimensions` says otherwise.
    With `array` the first axis counts layers. Kernels read uint8 and uint16 as floats in [0, 1]
    and other integers as they are, unless `normalized` says otherwise. `order` is a
    `ChannelOrder`, by default R, RG or RGBA. A `region` is slices, as `np.s_[2:5, 0:8]` gives.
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
            *arrays.layout(shape, dtype), dimensions, array, normalized, order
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
        """An image with the shape, dtype and contents of an array, or of a Pillow picture."""
        pixels = arrays.plain(arrays.as_array(host)[0])
        self = object.__new__(cls)
        self._layout = layout_for(pixels.shape, pixels.dtype, dimensions, array, normalized, order)
        flags = memory_flags(access, flags) | c.CL_MEM_COPY_HOST_PTR
        self._allocate(context, flags, properties, arrays.pointer_to(self._stored(pixels)))
        return self

    @classmethod
    def from_buffer(
        cls, buffer: Buffer, *, dimensions: int | None = None, normalized: bool | None = None
    ) -> Self:
        """A 1D or 2D image over a buffer's own memory, with its shape and dtype."""
        context, theirs = buffer._context, buffer._argument
        layout = layout_for(
            buffer.shape, buffer.dtype or arrays.BYTE, dimensions, False, normalized, None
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
        self = object.__new__(cls)
        self._layout = layout
        self._allocate(context, 0, None, calls.NULL, theirs)
        return self

    @staticmethod
    def supported_formats(
        context: Context, *, dimensions: int = 2, array: bool = False, access: str = "rw"
    ) -> list[tuple[int, int]]:
        """The `(ChannelOrder, ChannelType)` pairs that a context's images can have."""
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
        image_format = calls.new("cl_image_format *", [layout.order, layout.channel_type])
        fields = (f"image_{field}" for field in GEOMETRY[layout.object_type][1])
        description = calls.new("cl_image_desc *", dict(zip(fields, self.global_size, strict=True)))
        description.image_type = layout.object_type
        description.buffer = base.handle if base else calls.NULL
        function = creation("clCreateImage", properties)
        self._create(context, *function, flags, image_format, description, data)
        self._hold(base.kind.access if base else access_of(flags), base)

    def _hold(self, access: str, base: Storage | None) -> None:
        layout = self._layout
        form = GEOMETRY[layout.object_type][0]
        if layout.order == c.CL_DEPTH:
            form = form.removesuffix("t") + "depth_t"
        about = (layout.dtype, 0, access, ALIGNED, layout.sampled_as, bool(base and base.shuttle))
        kind = kind_of(self._keeper.identity, form, *about)
        storage = self._store(kind, math.prod(layout.extents) * layout.pixel_bytes)
        if base:
            storage.root, storage.offset, storage.owner = base.root, base.offset, base
            storage.host, storage.shuttle = base.host, base.shuttle

    def _learn(self) -> None:
        extents = tuple(getattr(self, field) for field in reversed(GEOMETRY[self.type][1]))
        self._layout = layout_from_format(self.type, extents, *self.format, self.element_size)
        self._hold(access_of(self.flags), None)

    def new_ref(self) -> Self:
        other = self._retained(self._context, self._handle)
        other._layout = self._layout
        other._hold(self._argument.kind.access, self._argument.owner)
        return other

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def global_size(self) -> tuple[int, ...]:
        """One work-item per pixel, x first."""
        return self._layout.extents[::-1]

    def read(
        self, queue: Queue, out: object = None, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> Array:
        """Wait, and return the pixels: in a new array, or in `out`, of the same shape."""
        lane, (box, extents) = self._lane(queue), self._box(region)
        new = np.empty(extents + self._layout.pixel, self.dtype) if out is None else out
        array, landing = self._landing(new, extents)
        transfers.download_now(lane, self._argument, self._steps("Read", box), landing, wait_for)
        if landing is not array:
            np.copyto(array, landing[..., :3])
        return array

    def enqueue_read(
        self, queue: Queue, out: object, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> Event:
        lane, (box, extents) = self._lane(queue), self._box(region)
        array, landing = self._landing(out, extents)
        event = transfers.download(
            lane, self._argument, self._steps("Read", box), landing, wait_for
        )
        note_written(lane.keeper, array)
        drop_alpha = functools.partial(np.copyto, array, landing[..., :3])
        return event if landing is array else transfers.finished_by_host(lane, event, drop_alpha)

    def write(
        self, queue: Queue, host: object, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> None:
        """Copy an array of the same shape and dtype in, and wait."""
        transfers.upload_now(*self._upload(self._lane(queue), host, region, wait_for))

    def enqueue_write(
        self, queue: Queue, host: object, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> Event:
        return transfers.upload(*self._upload(self._lane(queue), host, region, wait_for))

    def _upload(
        self, lane: Lane, host: object, region: Slices, wait_for: WaitFor
    ) -> tuple[Lane, Storage, transfers.Steps, Array, WaitFor]:
        (box, extents), storage = self._box(region), writable(self._argument)
        pixels = self._fitting(arrays.source_for(host, self.dtype), extents)
        if self._layout.pixel == (3,):
            given, pixels = pixels, np.full((*extents, 4), self._layout.opaque, self.dtype)
            wait_for = transfers.copy_in_turn(lane, pixels[..., :3], given, wait_for)
        return lane, storage, self._steps("Write", box), pixels, wait_for

    def fill(
        self,
        queue: Queue | Recorder,
        color: object,
        *,
        region: Slices = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Set pixels to a value, or one per channel, as `read` would give them. Does not wait."""
        self._fill(color, region).run(queue, self._keeper, wait_for)

    def enqueue_fill(
        self, queue: Queue, color: object, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> Event:
        return self._fill(color, region).enqueue(self._lane(queue), wait_for)

    def copy_to(
        self,
        queue: Queue | Recorder,
        dest: Image | Buffer,
        *,
        region: Slices = None,
        dest_region: Slices = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Copy into an image of the same format, or a buffer of as many elements. Does not wait.

        On the device, and so in a buffer, RGB pixels have four channels.
        """
        self._copy(dest, region, dest_region).run(queue, self._keeper, wait_for)

    def enqueue_copy_to(
        self,
        queue: Queue,
        dest: Image | Buffer,
        *,
        region: Slices = None,
        dest_region: Slices = None,
        wait_for: WaitFor = (),
    ) -> Event:
        return self._copy(dest, region, dest_region).enqueue(self._lane(queue), wait_for)

    def copy_from(
        self,
        queue: Queue | Recorder,
        source: Buffer,
        *,
        region: Slices = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Copy in a buffer of as many elements. Does not wait."""
        self._copy_in(source, region).run(queue, self._keeper, wait_for)

    def enqueue_copy_from(
        self, queue: Queue, source: Buffer, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> Event:
        return self._copy_in(source, region).enqueue(self._lane(queue), wait_for)

    @contextlib.contextmanager
    def map(self, queue: Queue, access: str = "rw", *, wait_for: WaitFor = ()) -> Iterator[Array]:
        """Wait, and give the pixels as an array for a `with` block; its changes are kept.

        The array is a copy, because drivers store images in layouts of their own.
        """
        lane, storage = self._lane(queue), self._argument
        mapping.free_window(lane, storage, 0, storage.nbytes, access)
        readable = self
        if access == "w" and hides_from_host(self._keeper, storage):
            readable = object.__new__(type(self))
            readable._layout = self._layout
            readable._allocate(self._context, 0, None)
            wait_for = [self.enqueue_copy_to(queue, readable, wait_for=lane.before_wait(wait_for))]
        pixels = readable.read(queue, wait_for=wait_for)
        pixels.flags.writeable = access != "r"
        try:
            with mapping.reserved(lane, Mapped(storage, 0, storage.nbytes, access != "r")):
                yield pixels
        finally:
            pixels.flags.writeable = False
            if access != "r" and not (self.closed or queue.closed):
                self.write(queue, pixels)

    def _box(self, region: Slices) -> tuple[tuple[list[int], list[int]], tuple[int, ...]]:
        """A region's origin and size as OpenCL wants them, and its extents in NumPy's order."""
        extents = self._layout.extents
        if region is None:
            return ([0, 0, 0], [*extents[::-1], 1, 1][:3]), extents
        parts: Sequence[Any] = region if isinstance(region, tuple) else [region]
        if len(parts) > len(extents) or not all(isinstance(part, slice) for part in parts):
            raise TypeError(f"a region of this image is up to {len(extents)} slices, not {region}")
        ranges = [
            range(n)[part] for n, part in zip(extents, [*parts, *[slice(None)] * 3], strict=False)
        ]
        if any(taken.step != 1 for taken in ranges):
            raise ValueError("a region of an image takes every pixel: its slices have no step")
        origin = [*(taken.start for taken in reversed(ranges)), 0, 0][:3]
        size = [*map(len, reversed(ranges)), 1, 1][:3]
        return (origin, size), tuple(map(len, ranges))

    def _steps(self, verb: str, box: tuple[list[int], list[int]]) -> transfers.Steps:
        handle, layout = self._argument.handle, self._layout

        def steps(array: Array) -> list[Step] | None:
            pitch = 0 if arrays.is_plain(array) else array.strides[0]
            is_2d = layout.object_type == c.CL_MEM_OBJECT_IMAGE2D
            takes_pitch = is_2d and arrays.is_window(array) and not pitch % layout.pixel_bytes
            if not (takes_pitch or arrays.is_plain(array)):
                return None
            arguments = (handle, False, *box, pitch, 0, arrays.start_of(array))
            return [(f"clEnqueue{verb}Image", arguments)]

        return steps

    def _fitting(self, array: Array, extents: tuple[int, ...]) -> Array:
        shape = extents + self._layout.pixel
        if array.shape != shape:
            raise ValueError(
                f"the host's array has shape {array.shape} ({array.nbytes} bytes), and the pixels "
                f"{shape} ({math.prod(shape) * self.dtype.itemsize} bytes)"
            )
        return array

    def _landing(self, out: object, extents: tuple[int, ...]) -> tuple[Array, Array]:
        """The user's array, and the one that the driver fills."""
        array = self._fitting(arrays.destination_for(out, self.dtype), extents)
        return array, np.empty((*extents, 4), self.dtype) if self._layout.pixel == (3,) else array

    def _stored(self, pixels: Array) -> Array:
        if self._layout.pixel != (3,):
            return pixels
        padded = np.empty((*pixels.shape[:-1], 4), self.dtype)
        padded[..., :3], padded[..., 3] = pixels, self._layout.opaque
        return padded

    def _fill(self, color: object, region: Slices) -> Command:
        layout, storage, (box, extents) = self._layout, writable(self._argument), self._box(region)
        values = arrays.from_values(color, self.dtype)
        if values.shape not in ((), layout.pixel):
            raise ValueError(
                f"a colour of shape {values.shape} does not suit pixels of {layout.pixel}"
            )
        stored = np.atleast_1d(self._stored(np.broadcast_to(values, layout.pixel)))
        # The driver takes RGBA, whatever the image's order, and as a kernel would write it.
        rgba = np.zeros(4, {"f": np.float32, "i": np.int32, "ui": np.uint32}[layout.sampled_as])
        letters = format_name(layout.order).removeprefix("s")
        places = (
            ["RGBA".index(letter) for letter in letters] if len(letters) == len(stored) else [0]
        )
        rgba[places] = stored / layout.opaque if layout.sampled_as == "f" else stored
        if format_name(layout.order).startswith("s"):
            light = ((rgba[:3] + 0.055) / 1.055) ** 2.4
            rgba[:3] = np.where(rgba[:3] <= 0.04045, rgba[:3] / 12.92, light)
        steps = [("clEnqueueFillImage", (storage.handle, rgba.tobytes(), *box))]
        return Command(steps * all(extents), (), [storage])

    def _copy(self, dest: Image | Buffer, region: Slices, dest_region: Slices) -> Command:
        ours, (box, extents) = self._argument, self._box(region)
        step: Step
        if not isinstance(dest, Image):
            theirs = writable(self._check_buffer(dest, extents))
            step = ("clEnqueueCopyImageToBuffer", (ours.handle, theirs.handle, *box, 0))
            return Command([step] * all(extents), [ours], [theirs])
        theirs, (dest_box, dest_extents) = writable(dest._argument), dest._box(dest_region)
        check_same_context(ours, theirs)
        formats = [format_name(i._layout.order, i._layout.channel_type) for i in (self, dest)]
        if formats[0] != formats[1]:
            raise TypeError("the source's format is {} and the destination's {}".format(*formats))
        if box[1] != dest_box[1]:
            raise ValueError(f"the source has {extents} pixels and the destination {dest_extents}")
        step = ("clEnqueueCopyImage", (ours.handle, theirs.handle, box[0], *dest_box))
        return Command([step] * all(extents), [ours], [theirs])

    def _copy_in(self, source: Buffer, region: Slices) -> Command:
        ours, (box, extents) = writable(self._argument), self._box(region)
        theirs = self._check_buffer(source, extents)
        step = ("clEnqueueCopyBufferToImage", (theirs.handle, ours.handle, 0, *box))
        return Command([step] * all(extents), [theirs], [ours])

    def _check_buffer(self, buffer: Buffer, extents: tuple[int, ...]) -> Storage:
        if not isinstance(buffer, Buffer):
            raise TypeError(f"expected a Buffer or an Image, not {type(buffer).__name__}")
        check_same_context(self._argument, buffer._argument)
        arrays.check_same_dtype(self.dtype, buffer.dtype)
        nbytes = math.prod(extents) * self._layout.pixel_bytes
        if buffer.nbytes != nbytes:
            shape = extents + self._layout.stored_pixel
            raise ValueError(
                f"the buffer has {buffer.nbytes} bytes, and pixels of {shape} {nbytes}"
            )
        buffer._check_rows(extents + self._layout.stored_pixel)
        return buffer._argument

    def _describe(self) -> str:
        name = format_name(self._layout.order, self._layout.channel_type)
        return f"{self._argument.kind.form} {self.shape} {name} {super()._describe()}"


def _formats(context: Context, object_type: int, flags: int) -> list[tuple[int, int]]:
    key = (object_type, flags & (c.CL_MEM_READ_ONLY | c.CL_MEM_WRITE_ONLY) or c.CL_MEM_READ_WRITE)
    if key not in context._image_formats:
        for device in context.devices:
            device.require(device.image_support, "images")
        arguments = ("cl_image_format", context._handle, key[1], object_type)
        found = calls.listed(context._api, "clGetSupportedImageFormats", *arguments)
        context._image_formats[key] = [
            (f.image_channel_order, f.image_channel_data_type) for f in found
        ]
    return context._image_formats[key]


def _check_supported(context: Context, layout: Layout, flags: int) -> None:
    check_context(context)
    if (layout, flags) == context._last_image:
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
    context._last_image = (layout, flags)
