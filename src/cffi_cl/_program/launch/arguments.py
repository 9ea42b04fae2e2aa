"""The rules for a kernel's arguments. Each says what is wrong; the launcher adds where."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from cffi_cl._driver import calls
from cffi_cl._generated.constants import CL_QUEUE_ON_DEVICE
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.dtypes import (
    C_NAMES,
    SCALARS,
    DType,
    c_type_of,
    describe,
    device_dtype,
    leaves,
    stored_lanes,
)
from cffi_cl._memory.host.packing import Packer, Packers, packers
from cffi_cl._memory.storage import Kind, Storage, kind_of
from cffi_cl._memory.svm import storage_of
from cffi_cl._program.signature import CType, Parameter
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.wrapper import Wrapper

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_POINTER_FORMS = ("buffer", "svm", "usm", "null")
_NOUNS = {"buffer": "a Buffer", "svm": "shared memory", "usm": "shared memory", "null": "NULL"}


class LocalMemory:
    """The argument for a `local` pointer: `nbytes` for each work-group, or that many of `dtype`."""

    __slots__ = ("_local",)

    def __init__(self, nbytes: int, dtype: DTypeLike = np.uint8) -> None:
        if operator.index(nbytes) < 0:
            raise ValueError(f"local memory cannot have a size of {nbytes}")
        element = device_dtype(dtype)
        self._local = operator.index(nbytes) * element.itemsize, element.base

    @property
    def nbytes(self) -> int:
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


def check_local(ctype: CType, value: object) -> LocalMemory:
    if not isinstance(value, LocalMemory):
        raise TypeError(f"got {_a(value)}. A `local` pointer takes cl.LocalMemory(nbytes)")
    if (dtype := value._local[1]) != ndarrays.BYTE and ctype.size:
        _check_elements(ctype, dtype, "local memory")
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
    if kind.access == "r" and parameter.access != "r" and form != "unknown":
        cure = "read_only" if is_image else "const"
        raise ValueError(
            f"got read-only memory. Declare the parameter `{cure}` if the kernel only reads it, "
            "or pass a writable copy"
        )
    if kind.access == "w" and (parameter.access == "r" or (is_image and parameter.access != "w")):
        raise ValueError('got memory with access="w", which a kernel may not read')
    if is_image and parameter.sampled_as not in ("", kind.detail):
        raise TypeError(
            f"got an image of {kind.dtype} that suits read_image{kind.detail}, and the kernel uses "
            f"read_image{parameter.sampled_as} or write_image{parameter.sampled_as}. The f "
            "functions take float32, float16, and 8- or 16-bit integers with normalized=True; "
            "i and ui take signed and unsigned integers with normalized=False"
        )
    ctype = parameter.ctype
    if kind.form == "pipe" and kind.dtype and ctype.size not in (0, kind.dtype.itemsize):
        raise TypeError(f"got a pipe of {kind.dtype.itemsize}-byte packets, not {ctype.size}")
    if form == "pointer":
        if kind.dtype is not None and ctype.size:
            _check_elements(ctype, kind.dtype, "a buffer")
            _check_rows(ctype, kind, shape)
        if kind.alignment < min(ctype.alignment, 128):
            raise ValueError(
                f"got memory aligned to {kind.alignment} bytes, and its type needs "
                f"{ctype.alignment}. Make the array with cl.aligned_empty(), or use copy_of"
            )


def _check_elements(ctype: CType, dtype: DType, what: str) -> None:
    if ctype.scalar:
        _check_scalars(ctype, dtype, what)
    else:
        _check_records(ctype, dtype, what)


def _check_scalars(ctype: CType, dtype: DType, what: str) -> None:
    given = c_type_of(dtype)
    is_byte = dtype.kind in "bS" and ctype.scalar in ("char", "uchar")
    if is_byte or (given and given[0] in (ctype.scalar, "u" * ctype.any_sign + ctype.scalar)):
        return
    is_vector = dtype.names and ctype.lanes > 1 and dtype.itemsize == ctype.size  # PyOpenCL's way.
    if is_vector and {scalar for _, scalar, _ in leaves(dtype)} == {SCALARS[ctype.scalar]}:
        return
    cure = "Reinterpret it with .view(dtype) if that is what you mean"
    if given:
        cure = (
            f"Convert the data with .astype(np.{SCALARS[ctype.scalar]}), "
            f"or declare the parameter as `{given[0]}{'2' * (given[1] == 2)} *`"
        )
    raise TypeError(f"got {what} of {describe(dtype)}, not of {SCALARS[ctype.scalar]}.\n{cure}")


def _check_rows(ctype: CType, kind: Kind, shape: object) -> None:
    """Rows must be whole vectors. A flat buffer may have a tail, unless the vectors are padded."""
    if ctype.lanes == 1 or kind.dtype is None:
        return
    row_bytes = abs(kind.row) * kind.dtype.itemsize
    if row_bytes % ctype.size and (kind.row > 0 or ctype.lanes == 3):
        last = shape[-1] if isinstance(shape, tuple) and shape else 1
        raise ValueError(
            f"got shape {shape}, whose rows have {last * kind.dtype.itemsize} bytes, and a "
            f"{ctype.scalar}{ctype.lanes} has {ctype.size}. Give the array a last axis of "
            f"{stored_lanes(ctype.lanes)}, as cl.vector_dtype() does"
        )


def _check_records(ctype: CType, dtype: DType, what: str) -> None:
    cure = "cl.struct_dtype() lays a dtype out as the device does"
    if dtype.itemsize != ctype.size:
        raise TypeError(
            f"got {what} of {describe(dtype)}, {dtype.itemsize} bytes each, and the struct has "
            f"{ctype.size} bytes. {cure}"
        )
    theirs = {offset: (size, is_float) for offset, size, is_float in ctype.fields}
    covered = {at for offset, size, _ in ctype.fields for at in range(offset, offset + size)}
    for offset, scalar, path in itertools.islice(leaves(dtype), len(ctype.fields)):
        # A field of the dtype that lies in the struct's padding does no harm.
        clashes = covered.intersection(range(offset, offset + scalar.itemsize))
        if clashes and theirs.get(offset) != (scalar.itemsize, scalar.kind == "f"):
            raise TypeError(
                f"got {what} of {describe(dtype)} with {C_NAMES[scalar]} {path} at byte {offset}, "
                f"where the struct has {_field_at(ctype, min(clashes))}. {cure}"
            )
    if not dtype.names and dtype.kind != "V" and not (ctype.fields and c_type_of(dtype)):
        raise TypeError(f"got {what} of {dtype}, not of structs. {cure}")
    starts = {offset for offset, _, _ in itertools.islice(leaves(dtype), 8 * len(ctype.fields))}
    for offset in theirs.keys() - starts if starts else ():
        raise TypeError(
            f"got {what} of {describe(dtype)}, which lacks {_field_at(ctype, offset)}. {cure}"
        )


def _field_at(ctype: CType, at: int) -> str:
    offset, size, is_float = next(f for f in ctype.fields if f[0] <= at < f[0] + f[1])
    return f"a {size}-byte {'float' if is_float else 'integer'} at byte {offset}"


class _Records(dict[type, Packer]):
    """Packs a struct, or a value of unknown type: only what has a size of its own will do."""

    def __init__(self, ctype: CType) -> None:
        self._ctype = ctype
        self._accepted: set[DType] = set()

    def __missing__(self, kind: type) -> Packer:
        if issubclass(kind, np.generic | np.ndarray):
            self[kind] = self._pack_record if kind is np.void else self._pack
            return self[kind]
        if self._ctype.size:
            raise TypeError(
                f"got a {kind.__name__}. A struct takes one record of a structured array"
            )
        raise TypeError(
            f"got a {kind.__name__}, and the parameter's type is not known. Pass a NumPy scalar "
            "of the right width, such as np.float32(x)"
        )

    def pack(self, value: object) -> bytes:
        return self[type(value)](value)

    def _pack_record(self, value: Any) -> bytes:
        """`tobytes` would first make an array of it."""
        return b"".join([value]) if value.dtype in self._accepted else self._pack(value)

    def _pack(self, value: Any) -> bytes:
        array = ndarrays.plain(ndarrays.as_array(value)[0])
        if self._ctype.size and array.size != 1:
            raise TypeError(f"got {array.size} values, and takes one struct")
        if self._ctype.size and array.dtype not in self._accepted:
            _check_records(self._ctype, array.dtype, "a value")
            self._accepted.add(array.dtype)
        return array.tobytes()


_records = functools.lru_cache(maxsize=256)(_Records)


def packers_for(ctype: CType) -> Packers | _Records:
    """The function that packs each Python type, for a parameter that takes a value."""
    return packers(ctype.scalar, ctype.lanes, ctype.any_sign) if ctype.scalar else _records(ctype)


def _wanted(parameter: Parameter) -> str:
    if parameter.form == "pointer":
        return "a Buffer, such as Buffer.copy_of(context, array)"
    nouns = {"sampler_t": "a Sampler", "queue_t": "a Queue.on_device()", "pipe": "a Pipe"}
    return nouns.get(parameter.form, f"an Image that is an {parameter.form}")


def _a(value: object) -> str:
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"
