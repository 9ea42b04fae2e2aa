"""The rules for a kernel's arguments. Each says what is wrong; the launcher adds where."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from cffi_cl._driver import calls
from cffi_cl._generated.constants import CL_QUEUE_ON_DEVICE
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.dtypes import device_dtype
from cffi_cl._memory.host.packing import Packers, packers
from cffi_cl._memory.pyopencl_memory import (
    adopt,
    adopt_array,
    is_pyopencl_array,
    is_pyopencl_memory,
)
from cffi_cl._memory.sampler import Sampler
from cffi_cl._memory.storage import Kind, Rows, Storage, kind_of
from cffi_cl._memory.svm import storage_of
from cffi_cl._program.launch.elements import check_elements, check_rows
from cffi_cl._program.launch.structs import StructPackers, struct_packers
from cffi_cl._program.signature import CType, Parameter
from cffi_cl._runtime.pyopencl_objects import is_pyopencl
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.wrapper import Wrapper

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_POINTER_FORMS = ("buffer", "svm", "usm", "null")
_NOUNS = {"buffer": "a Buffer", "svm": "shared memory", "usm": "shared memory", "null": "NULL"}


class LocalMemory:
    """The argument for a `local` pointer: uninitialised memory that each work-group has anew.

    Parameters
    ----------
    nbytes
        Its size in bytes or, if `dtype` is given, in elements.
    dtype
        The type of an element, which must suit the pointer.

    Examples
    --------
    >>> cl.LocalMemory(64, np.float32).nbytes
    256
    """

    __slots__ = ("_local",)

    def __init__(self, nbytes: int, dtype: DTypeLike = np.uint8) -> None:
        if operator.index(nbytes) < 0:
            raise ValueError(f"local memory cannot have a size of {nbytes}")
        element = device_dtype(dtype)
        self._local = operator.index(nbytes) * element.itemsize, element.base

    @property
    def nbytes(self) -> int:
        """The size for each work-group, in bytes."""
        return self._local[0]

    def __repr__(self) -> str:
        return f"LocalMemory({self.nbytes})"


class _Null:
    """A null pointer, as a kernel's argument."""

    _argument = Storage(calls.NULL, kind_of(None, "null"))

    def __repr__(self) -> str:
        return "cl.NULL"


NULL: Final = _Null()


def check(parameter: Parameter, value: Any, context: object) -> Storage | bytes | LocalMemory:
    """An argument as the driver needs it. Raises `TypeError`, `ValueError` or `OverflowError`."""
    form = parameter.form
    if form != "value" and not _has_storage(value):
        value = _from_pyopencl(value)
    if form == "unknown":
        if isinstance(value, LocalMemory):
            return value
        form = "unknown" if _has_storage(value) else "value"
    if form == "value":
        if _has_storage(value) and not isinstance(value, np.ndarray):
            raise TypeError(
                f"got {_a(value)}, but takes a value. To pass memory, declare a `global` pointer"
            )
        return packers_for(parameter.ctype).pack(value)
    if form == "hidden":
        raise TypeError(
            "has a typedef that this driver mishandles. Spell out the image or sampler type"
        )
    if form == "local":
        return check_local(parameter.ctype, value)
    storage = _storage(parameter, value)
    check_kind(parameter, storage.kind, context, getattr(value, "shape", None))
    return storage


def _from_pyopencl(value: Any) -> object:
    """Our object for one of PyOpenCL's. Anything else is left as it is."""
    if is_pyopencl_memory(value):
        return adopt(value)
    if is_pyopencl_array(value):
        return adopt_array(value) if value.size else NULL
    if is_pyopencl(value, "Sampler"):
        return Sampler.from_int_ptr(value.int_ptr)
    return LocalMemory(value.size) if is_pyopencl(value, "LocalMemory") else value


def check_local(ctype: CType, value: object) -> LocalMemory:
    if not isinstance(value, LocalMemory):
        raise TypeError(f"got {_a(value)}. A `local` pointer takes cl.LocalMemory(nbytes)")
    if (dtype := value._local[1]) != ndarrays.BYTE and ctype.size:
        check_elements(ctype, dtype, Rows(), "local memory")
    if value.nbytes % (ctype.size or 1):
        raise ValueError(f"got {value.nbytes} bytes, and each element has {ctype.size}")
    return value


def _has_storage(value: object) -> bool:
    return hasattr(type(value), "_argument")


def _storage(parameter: Parameter, value: Any) -> Storage:
    if _has_storage(value):
        storage: Storage = value._argument
        return storage
    if isinstance(value, Queue) and value.properties & CL_QUEUE_ON_DEVICE:
        return Storage(value._handle, kind_of(value._state.identity, "queue_t"))
    if isinstance(value, np.ndarray) and parameter.form == "pointer":
        return storage_of(value)
    cure = "Pass cl.NULL for a null pointer" if value is None else f"It takes {_wanted(parameter)}"
    if hasattr(type(value), "int_ptr") and not isinstance(value, Wrapper):
        cure = "It is another library's: take it over with cl.MemoryObject.from_int_ptr(x.int_ptr)"
    raise TypeError(f"got {_a(value)}. {cure}")


def check_kind(parameter: Parameter, kind: Kind, context: object, shape: object) -> None:
    """The verdict depends on `kind` alone, so launchers keep it. `shape` is for the message."""
    if kind.context is not context and kind.form != "null":
        raise ValueError("got an object of another context than the kernel's")
    form = parameter.form
    is_image = kind.form.startswith("image")
    suits = {"unknown": True, "pointer": kind.form in _POINTER_FORMS, "image": is_image}
    if not suits.get(form, form == kind.form):
        got = _NOUNS.get(kind.form, f"an {kind.form}" if is_image else f"a {kind.form}")
        raise TypeError(f"got {got}. It takes {_wanted(parameter)}")
    # Without `const` a kernel may still only read, but a write to the host's array would crash.
    is_read_only = kind.is_protected or (is_image and kind.access == "r")
    if is_read_only and parameter.access != "r" and form != "unknown":
        cure = "read_only" if is_image else "const"
        raise ValueError(
            f"got read-only memory. Declare the parameter `{cure}` if the kernel only reads it, "
            "or pass a writable copy"
        )
    if kind.access == "w" and (parameter.access == "r" or (is_image and parameter.access != "w")):
        raise ValueError('got memory with access="w", which a kernel may not read')
    ctype = parameter.ctype
    if kind.form == "pipe" and kind.dtype and ctype.size not in (0, kind.dtype.itemsize):
        raise TypeError(f"got a pipe of {kind.dtype.itemsize}-byte packets, not {ctype.size}")
    if form == "pointer":
        if kind.dtype is not None and ctype.size:
            check_elements(ctype, kind.dtype, kind.rows, "a buffer")
            check_rows(ctype, kind.dtype, kind.rows, shape)
        if kind.alignment < min(ctype.alignment, 128):
            raise ValueError(
                f"got memory aligned to {kind.alignment} bytes, and its type needs "
                f"{ctype.alignment}. Make the array with cl.aligned_empty(), or use copy_of"
            )


def packers_for(ctype: CType) -> Packers | StructPackers:
    """The function that packs each Python type, for a parameter that takes a value."""
    if ctype.scalar:
        return packers(ctype.scalar, ctype.lanes, ctype.any_sign)
    return struct_packers(ctype)


def _wanted(parameter: Parameter) -> str:
    if parameter.form == "pointer":
        return "a Buffer, such as Buffer.copy_of(context, array)"
    nouns = {"sampler_t": "a Sampler", "queue_t": "a Queue.on_device()", "pipe": "a Pipe"}
    return nouns.get(parameter.form, f"an Image that is an {parameter.form}")


def _a(value: object) -> str:
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"
