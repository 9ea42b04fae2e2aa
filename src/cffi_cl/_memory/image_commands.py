"""What can be done with an image's pixels: transfers, fills, copies and maps."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cffi_cl._driver import quirks
from cffi_cl._generated import constants as c
from cffi_cl._memory.buffer import Buffer
from cffi_cl._memory.commands import mapping
from cffi_cl._memory.commands.command import Command, Step
from cffi_cl._memory.commands.copy import check_same_context, hides_from_host
from cffi_cl._memory.commands.fill import fill_command
from cffi_cl._memory.commands.image_copy import End, copy_pixels
from cffi_cl._memory.commands.splitting import boxes
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.host.pictures import pixels_of
from cffi_cl._memory.image_layout import Layout, channel_names, format_name
from cffi_cl._memory.memory_object import MemoryObject
from cffi_cl._memory.storage import Storage, writable
from cffi_cl._memory.transfer import host_copies
from cffi_cl._process.interrupts import Block, Cleanups, clean_up
from cffi_cl._runtime.context_state import with_room
from cffi_cl._runtime.event import Event, WaitFor
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.submission.recorder import Recorder
from cffi_cl._runtime.submission.submitter import Submitter

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from cffi_cl._memory.image import Image
    from cffi_cl._program.launch.recording import Recording

Box = tuple[list[int], list[int]]
Slices = slice | tuple[slice, ...] | None


class ImageCommands(MemoryObject):
    """The half of `Image` that takes a queue."""

    _layout: Layout

    def _twin(self) -> Self:
        """A new image of the same size and format."""
        raise NotImplementedError

    def read(
        self, queue: Queue, out: object = None, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> NDArray[Any]:
        """Copy pixels to the host, wait until they have arrived, and return a NumPy array.

        Parameters
        ----------
        queue
            The read follows the commands that are already in this queue.
        out
            An array to fill, of the pixels' shape and dtype. By default a new one is made.
        region
            Slices in NumPy's order, such as `np.s_[2:5, 0:8]`, with no step and none for the
            channels. By default, the whole image.
        wait_for
            An event, or several, that must end first.

        Examples
        --------
        >>> image = cl.Image.copy_of(context, np.ones((48, 64, 4), np.float32))
        >>> image.read(queue, region=np.s_[:2, :8]).shape
        (2, 8, 4)
        """
        submitter, (box, extents) = self._submitter(queue), self._box(region)
        shape = extents + self._layout.pixel
        new = ndarrays.empty(shape, self._layout.dtype) if out is None else out
        array, landing = self._landing(new, extents)
        host_copies.download_now(
            submitter, self._argument, self._steps("Read", box), landing, wait_for
        )
        if landing is not array:
            np.copyto(array, landing[..., self._layout.colors])
        return array

    def enqueue_read(
        self, queue: Queue, out: object, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> Event:
        """Start a `read` into `out`, and return its event. Leave `out` alone until that is done."""
        submitter, (box, extents) = self._submitter(queue), self._box(region)
        array, landing = self._landing(out, extents)
        event = host_copies.download(
            submitter, self._argument, self._steps("Read", box), landing, wait_for
        )
        if landing is array:
            return event
        return host_copies.finished_by_host(
            submitter, event, array, landing[..., self._layout.colors]
        )

    def write(
        self, queue: Queue, host: object, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> None:
        """Copy pixels from the host into the image, and wait.

        Parameters
        ----------
        host
            An array or a Pillow picture, with the region's shape and the image's dtype.
        queue, region, wait_for
            As in `read`.

        Raises
        ------
        TypeError, ValueError
            If it has another dtype, or another shape.
        """
        host_copies.upload_now(*self._upload(self._submitter(queue), host, region, wait_for))

    def enqueue_write(
        self, queue: Queue, host: object, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> Event:
        """Start a `write`, and return its event. Leave the array unchanged until that is done."""
        return host_copies.upload(*self._upload(self._submitter(queue), host, region, wait_for))

    def _upload(
        self, submitter: Submitter, host: object, region: Slices, wait_for: WaitFor
    ) -> tuple[Submitter, Storage, host_copies.Steps, HostArray, WaitFor]:
        (box, extents), storage = self._box(region), writable(self._argument)
        layout = self._layout
        host = pixels_of(host, layout.order)
        pixels = self._fitting(ndarrays.source_for(host, layout.dtype), extents)
        if layout.is_padded:
            given, pixels = pixels, self._opaque(extents)
            wait_for = host_copies.copy_in_turn(
                submitter, pixels[..., layout.colors], given, wait_for
            )
        return submitter, storage, self._steps("Write", box), pixels, wait_for

    def fill(
        self,
        queue: Queue | Recording,
        color: object,
        *,
        region: Slices = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Set pixels to a colour on the device, without waiting.

        Parameters
        ----------
        queue
            A queue, or a `Recording`.
        color
            One value, or one for each channel, as `read` would give them: white is 255 in uint8.
        region, wait_for
            As in `read`.
        """
        self._run(self._fill(color, region), queue, wait_for)

    def enqueue_fill(
        self, queue: Queue, color: object, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> Event:
        """Do as `fill` does, and return the command's event."""
        return self._fill(color, region).enqueue(self._submitter(queue), wait_for)

    def copy_to(
        self,
        queue: Queue | Recording,
        dest: Image | Buffer,
        *,
        region: Slices = None,
        dest_region: Slices = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Copy pixels into an image or a buffer on the device, without waiting.

        Parameters
        ----------
        queue
            A queue, or a `Recording`.
        dest
            An image of the same format, or a buffer with exactly as many elements as are copied. In
            a buffer, RGB pixels have four channels. The two sides may overlap.
        region, dest_region
            The slices of each image, as in `read`, which must be of one size.
        wait_for
            An event, or several, that must end first.

        Examples
        --------
        >>> image = cl.Image.copy_of(context, np.ones((2, 2, 4), np.float32))
        >>> flat = cl.Buffer(context, 16, np.float32)
        >>> image.copy_to(queue, flat)
        >>> float(flat.read(queue).sum())
        16.0
        """
        self._run(self._copy(dest, region, dest_region), queue, wait_for)

    def enqueue_copy_to(
        self,
        queue: Queue,
        dest: Image | Buffer,
        *,
        region: Slices = None,
        dest_region: Slices = None,
        wait_for: WaitFor = (),
    ) -> Event:
        """Do as `copy_to` does, and return the command's event."""
        return self._copy(dest, region, dest_region).enqueue(self._submitter(queue), wait_for)

    def copy_from(
        self,
        queue: Queue | Recording,
        source: Buffer,
        *,
        region: Slices = None,
        wait_for: WaitFor = (),
    ) -> None:
        """Copy a buffer into the image on the device, without waiting.

        Parameters
        ----------
        queue
            A queue, or a `Recording`.
        source
            A buffer with exactly as many elements as the region. RGB pixels have four channels.
        region, wait_for
            As in `read`.
        """
        self._run(self._copy_in(source, region), queue, wait_for)

    def enqueue_copy_from(
        self, queue: Queue, source: Buffer, *, region: Slices = None, wait_for: WaitFor = ()
    ) -> Event:
        """Do as `copy_from` does, and return the command's event."""
        return self._copy_in(source, region).enqueue(self._submitter(queue), wait_for)

    def map(
        self, queue: Queue, access: str = "rw", *, wait_for: WaitFor = ()
    ) -> AbstractContextManager[NDArray[Any]]:
        """Give the pixels as a NumPy array for a `with` block, and keep its changes.

        Entering the block waits. The array is a copy, because drivers store images in layouts of
        their own. It is read-only after the block.

        Parameters
        ----------
        queue, wait_for
            As in `read`.
        access
            What the host will do: `"rw"`, `"w"`, or `"r"`, which saves copying back.
        """
        return Block(functools.partial(self._mapped, queue, access, wait_for))

    def _mapped(
        self, queue: Queue, access: str, wait_for: WaitFor, cleanups: Cleanups
    ) -> Iterator[HostArray]:
        submitter, storage = self._submitter(queue), self._argument
        mapping.free_window(submitter, storage, 0, storage.nbytes, access)
        readable: Any = self
        if access == "w" and hides_from_host(self._state, storage):
            readable = self._twin()
            wait_for = [
                self.enqueue_copy_to(queue, readable, wait_for=submitter.before_wait(wait_for))
            ]
        pixels = readable.read(queue, wait_for=wait_for)
        pixels.flags.writeable = access != "r"
        steps = self._steps("Write", self._box(None)[0])  # The block may close this wrapper.
        cleanups.append(functools.partial(pixels.setflags, write=False))
        mapping.reserve(submitter, storage, access, cleanups)
        yield pixels
        clean_up(cleanups)
        if access != "r":
            host_copies.upload_now(submitter, writable(storage), steps, self._stored(pixels), None)

    def _box(self, region: Slices) -> tuple[Box, tuple[int, ...]]:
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

    def _steps(self, verb: str, box: Box) -> host_copies.Steps:
        handle, layout = self._argument.handle, self._layout

        def steps(array: HostArray) -> list[Step] | None:
            pitch = 0 if ndarrays.is_plain(array) else array.strides[0]
            is_2d = layout.object_type == c.CL_MEM_OBJECT_IMAGE2D
            takes_pitch = is_2d and ndarrays.is_window(array) and not pitch % layout.pixel_bytes
            if pitch == len(array) * layout.pixel_bytes:
                takes_pitch &= quirks.HEIGHT_FOR_WIDTH not in self._context._state.quirks
            if not (takes_pitch or ndarrays.is_plain(array)):
                return None
            arguments = (handle, False, *box, pitch, 0, ndarrays.start_of(array))
            return [(f"clEnqueue{verb}Image", arguments)]

        return steps

    def _fitting(self, array: HostArray, extents: tuple[int, ...]) -> HostArray:
        return ndarrays.of_shape(array, extents + self._layout.pixel, "pixels")

    def _landing(self, out: object, extents: tuple[int, ...]) -> tuple[HostArray, HostArray]:
        """The user's array, and the one that the driver fills."""
        array = self._fitting(ndarrays.destination_for(out, self._layout.dtype), extents)
        is_padded = self._layout.is_padded
        return array, ndarrays.empty((*extents, 4), self._layout.dtype) if is_padded else array

    def _opaque(self, extents: tuple[int, ...]) -> HostArray:
        """Pixels of four channels, for three to be copied into."""
        return with_room(np.full, (*extents, 4), self._layout.opaque, self._layout.dtype)

    def _stored(self, pixels: HostArray) -> HostArray:
        if not self._layout.is_padded:
            return pixels
        padded = self._opaque(pixels.shape[:-1])
        padded[..., self._layout.colors] = pixels
        return padded

    def _fill(self, color: object, region: Slices) -> Command:
        layout, storage, (box, extents) = self._layout, writable(self._argument), self._box(region)
        values = ndarrays.from_values(color, self._layout.dtype)
        if values.shape not in ((), layout.pixel):
            raise ValueError(
                f"a colour of shape {values.shape} does not suit pixels of {layout.pixel}"
            )
        stored = np.atleast_1d(self._stored(np.broadcast_to(values, layout.pixel)))
        under, start, _, pitch = self._end(box[0])
        if isinstance(start, int) and not pitch:
            nbytes = extents[0] * layout.pixel_bytes
            return fill_command(self._state, under, stored.tobytes(), start, nbytes)
        # The driver takes RGBA, whatever the image's order, and as a kernel would write it.
        rgba = np.zeros(4, {"f": np.float32, "i": np.int32, "ui": np.uint32}[layout.sampled_as])
        letters = channel_names(layout.order)
        places = (
            ["RGBA".index(letter) for letter in letters] if len(letters) == len(stored) else [0]
        )
        rgba[places] = stored / layout.opaque if layout.sampled_as == "f" else stored
        if format_name(layout.order).startswith("s"):
            light = ((rgba[:3] + 0.055) / 1.055) ** 2.4
            rgba[:3] = np.where(rgba[:3] <= 0.04045, rgba[:3] / 12.92, light)
        parts = boxes(*box, layout.pixel_bytes)
        steps = [("clEnqueueFillImage", (storage.handle, rgba.tobytes(), *part)) for part in parts]
        return Command(steps, (), [storage])

    def _copy(self, dest: ImageCommands | Buffer, region: Slices, dest_region: Slices) -> Command:
        (origin, size), extents = self._box(region)
        if isinstance(dest, ImageCommands):
            check_same_context(self._argument, writable(dest._argument))
            formats = [format_name(i._layout.order, i._layout.channel_type) for i in (self, dest)]
            if formats[0] != formats[1]:
                raise TypeError(
                    "the source's format is {} and the destination's {}".format(*formats)
                )
            (dest_origin, dest_size), dest_extents = dest._box(dest_region)
            if size != dest_size:
                raise ValueError(
                    f"the source has {extents} pixels and the destination {dest_extents}"
                )
            end = dest._end(dest_origin)
        else:
            end = End(writable(self._check_buffer(dest, extents)), 0)
        return copy_pixels(self._state, self._end(origin), end, size, self._layout.pixel_bytes)

    def _copy_in(self, source: Buffer, region: Slices) -> Command:
        writable(self._argument)
        (origin, size), extents = self._box(region)
        start = End(self._check_buffer(source, extents), 0)
        return copy_pixels(self._state, start, self._end(origin), size, self._layout.pixel_bytes)

    def _end(self, origin: list[int]) -> End:
        storage, kind = self._argument, self._layout.object_type
        if kind == c.CL_MEM_OBJECT_IMAGE1D_BUFFER and storage.owner:
            # The buffer under it, because PoCL crashes on most commands for such an image.
            return End(storage.owner, origin[0] * self._layout.pixel_bytes)
        if storage.owner and quirks.IMAGE_OVER_BUFFER_IN_COPY in self._context._state.quirks:
            pixel = self._layout.pixel_bytes
            pitch = self._layout.extents[1] * pixel
            return End(storage.owner, origin[1] * pitch + origin[0] * pixel, pitch=pitch)
        is_layered = kind == c.CL_MEM_OBJECT_IMAGE1D_ARRAY
        if is_layered and quirks.FIRST_LAYER_ONLY in self._context._state.quirks:
            return End(storage, origin, lambda: self._twin()._argument)
        return End(storage, origin)

    def _submitter(self, queue: Queue) -> Submitter:
        return _able(super()._submitter(queue))

    def _run(self, command: Command, queue: Queue | Recorder, wait_for: WaitFor) -> None:
        if isinstance(queue, Recorder):
            _able(queue._target)
        else:
            self._submitter(queue)
        command.run(queue, self._state, wait_for)

    def _check_buffer(self, buffer: Buffer, extents: tuple[int, ...]) -> Storage:
        if not isinstance(buffer, Buffer):
            raise TypeError(f"expected a Buffer or an Image, not {type(buffer).__name__}")
        check_same_context(self._argument, buffer._argument)
        ndarrays.check_same_dtype(self._layout.dtype, buffer.dtype)
        nbytes = math.prod(extents) * self._layout.pixel_bytes
        if buffer.nbytes != nbytes:
            shape = extents + self._layout.stored_pixel
            raise ValueError(
                f"the buffer has {buffer.nbytes} bytes, and pixels of {shape} {nbytes}"
            )
        buffer._check_rows(extents + self._layout.stored_pixel)
        return buffer._argument


def _able(submitter: Submitter) -> Submitter:
    if submitter.device._is_weak_part:
        submitter.device.require(
            False, "image commands on a sub-device; use a queue of the whole device"
        )
    return submitter
