"""What a command needs of the memory that it uses, apart from the wrapper that users hold."""

from __future__ import annotations

import functools
import math
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import new
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.protocol import Mover
from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._runtime.device import Device

ALIGNED = 128
"""What the widest vector needs, and what every driver gives its own allocations."""

_HANDLE_POINTER = ffi.typeof("void **")


class Kind:
    """All that argument checks look at. Equal kinds are one object, so a verdict can be kept."""

    def __init__(
        self,
        context: object,
        form: str,
        dtype: DType | None = None,
        row: int = 0,
        access: str = "rw",
        alignment: int = ALIGNED,
        detail: str = "",
        is_moved: bool = False,
    ) -> None:
        self.context = context
        self.form = form
        """`"buffer"`, `"svm"`, `"usm"`, `"null"`, or the C type of an image, pipe or the like."""
        self.dtype = dtype
        self.row = row
        """The largest power of two, up to 16, in the last axis; negated for a flat shape."""
        self.access = access
        """What kernels may do."""
        self.alignment = alignment
        self.detail = detail
        """For an image, the suffix of the `read_image` that suits it."""
        self.is_moved = is_moved


kind_of = functools.lru_cache(maxsize=4096)(Kind)


def alignment_of(address: int) -> int:
    """The largest power of two, up to `ALIGNED`, that divides an address."""
    return (address | ALIGNED) & -(address | ALIGNED)


def row_of(shape: tuple[int, ...]) -> int:
    last = (shape[-1] if shape else 1) | 16
    return last & -last if len(shape) > 1 else -(last & -last)


class Storage:
    """An object as a kernel's argument. While it is held, its handle stays valid."""

    def __init__(self, handle: CData, kind: Kind, nbytes: int = 0, root: Any = None) -> None:
        self.handle = handle
        self.pointer: CData = new(_HANDLE_POINTER, handle)
        """For `clSetKernelArg`. Its identity is the token of this argument: it owns nothing."""
        self.kind = kind
        self.nbytes = nbytes
        self.root = root
        """With `offset`, where its bytes are. None is the host's address space."""
        self.offset = 0
        self.host: HostArray | None = None
        """The bytes of a wrapped array."""
        self.mover: Mover | None = None
        self.owner: Any = None
        self.block: HostArray | None = None
        """An array of ours that the buffer lies in, and that a mapping so points into."""
        self.is_placed = False
        """Whether it was brought to the device for the sake of its sub-buffers."""

    def retyped(self, dtype: DType, shape: tuple[int, ...], owner: object) -> Storage:
        """The start of the same buffer, with another dtype and shape. It holds this and `owner`."""
        old = self.kind
        about = (dtype, row_of(shape), old.access, old.alignment, "", old.is_moved)
        nbytes = math.prod(shape) * dtype.itemsize if self.host is None else self.nbytes
        other = Storage(self.handle, kind_of(old.context, old.form, *about), nbytes, self.root)
        other.offset, other.host, other.mover = self.offset, self.host, self.mover
        other.owner = (self, owner)
        return other

    def overlaps(
        self, start: int, stop: int, other: Storage, other_start: int, other_stop: int
    ) -> bool:
        return (
            self.root == other.root
            and self.offset + start < other.offset + other_stop
            and other.offset + other_start < self.offset + stop
        )


def maps_in_place(storage: Storage, device: Device) -> bool:
    """Whether a mapping is the buffer's own memory, and so stays harmless after its unmap."""
    return storage.block is not None or device.shares_host_memory


def writable(storage: Storage) -> Storage:
    if storage.host is not None and not storage.host.flags.writeable:
        raise ValueError("this buffer wraps read-only memory; Buffer.copy_of gives a writable one")
    return storage
