"""What a command needs of the memory that it uses, apart from the wrapper that users hold."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import new
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.protocol import Mover
from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._runtime.device import Device

ALIGNED = 128
"""What the widest vector needs, and what every driver gives its own allocations."""
SHORT_ROW = 16
UNWRITTEN = 0xFF
"""What fills new memory in a checked context: NaN as any float, and -1 as any signed integer."""
POINTER_SETTERS = {"svm": "clSetKernelArgSVMPointer", "usm": "clSetKernelArgMemPointerINTEL"}

_HANDLE_POINTER = ffi.typeof("void **")


class Rows(NamedTuple):
    """Enough of a shape to tell whether it holds whole vectors, so that there are few kinds."""

    length: int = 0
    """The last axis, or 0 for a flat shape. Above `SHORT_ROW`, it is right only modulo 4."""
    factor: int = 16
    """The largest power of two, up to 16, in the number of elements."""


def rows_of(shape: tuple[int, ...]) -> Rows:
    last = shape[-1] if len(shape) > 1 else 0
    return Rows(min(last, SHORT_ROW + 4 + last % 4), math.gcd(math.prod(shape), 16))


class Kind:
    """All that argument checks look at. Equal kinds are one object, so a verdict can be kept."""

    def __init__(
        self,
        context: object,
        form: str,
        dtype: DType | None = None,
        rows: Rows = Rows(),  # noqa: B008  It is immutable.
        access: str = "rw",
        alignment: int = ALIGNED,
        is_protected: bool = False,
        is_moved: bool = False,
    ) -> None:
        self.context = context
        self.form = form
        """`"buffer"`, `"svm"`, `"usm"`, `"null"`, or the C type of an image, pipe or the like."""
        self.dtype = dtype
        self.rows = rows
        self.access = access
        """What kernels may do."""
        self.alignment = alignment
        self.is_protected = is_protected
        """It is a read-only array of the host's, and writing to it may crash the process."""
        self.is_moved = is_moved


kind_of = functools.lru_cache(maxsize=4096)(Kind)


def alignment_of(address: int) -> int:
    """The largest power of two, up to `ALIGNED`, that divides an address."""
    return (address | ALIGNED) & -(address | ALIGNED)


class Storage:
    """An object as a kernel's argument. While it is held, its handle stays valid."""

    loan: object = None
    """Held by every view of memory that another library frees or reuses."""
    turns: Storage | None = None
    """Holds no bytes. Its mover orders a launch with another library's commands."""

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

    def retyped(self, dtype: DType | None, shape: tuple[int, ...], owner: object) -> Storage:
        """The start of the same buffer, with another dtype and shape. It holds this and `owner`."""
        old = self.kind
        about = (dtype, rows_of(shape), old.access, old.alignment, old.is_protected, old.is_moved)
        itemsize = 1 if dtype is None else dtype.itemsize
        nbytes = math.prod(shape) * itemsize if self.host is None or not self.mover else self.nbytes
        other = Storage(self.handle, kind_of(old.context, old.form, *about), nbytes, self.root)
        other.offset, other.host, other.mover = self.offset, self.host, self.mover
        other.owner = (self, owner)
        return other

    def setting(self, kernel: CData, index: int) -> tuple[Any, ...]:
        """The name and the arguments of the call that gives it to a kernel."""
        if function := POINTER_SETTERS.get(self.kind.form):
            return function, kernel, index, self.handle
        return "clSetKernelArg", kernel, index, ffi.sizeof(_HANDLE_POINTER), self.pointer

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
