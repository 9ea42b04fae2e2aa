"""Turns Python values into the bytes of a struct, or of a parameter whose type is not known."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.dtypes import C_NAMES, DType
from cffi_cl._memory.host.packing import Packer, packers
from cffi_cl._memory.storage import Rows
from cffi_cl._program.launch.elements import check_elements
from cffi_cl._program.signature import CType


class StructPackers(dict[type, Packer]):
    """For one C type, the function that packs each Python type; `TypeError` if there is none."""

    def __init__(self, ctype: CType) -> None:
        self._ctype = ctype
        self._accepted: set[DType] = set()

    def __missing__(self, kind: type) -> Packer:
        self[kind] = packer = self._choose(kind)
        return packer

    def pack(self, value: object) -> bytes:
        return self[type(value)](value)

    def _choose(self, kind: type) -> Packer:
        ctype, is_known = self._ctype, has_known_fields(self._ctype)
        if issubclass(kind, complex | np.complexfloating) and ctype.size:
            if is_known:
                return self._pack_scalars
            # A union, such as cfloat_t.
            if kind is complex and (ctype.has_union or not ctype.fields) and ctype.size in (8, 16):
                return packers("float" if ctype.size == 8 else "double", 2)[complex]
        if issubclass(kind, np.generic | np.ndarray):
            return self._pack_record if kind is np.void else self._pack_array
        if issubclass(kind, tuple | list) and is_known:
            return self._pack_scalars
        if ctype.size:
            record = "one record of a structured array"
            if not is_known:
                raise TypeError(f"got a {kind.__name__}. A type of unknown fields takes {record}")
            raise TypeError(f"got a {kind.__name__}. A struct takes a tuple, a dict or {record}")
        raise TypeError(
            f"got a {kind.__name__}, and the parameter's type is not known. Pass a NumPy scalar "
            "of the right width, such as np.float32(x)"
        )

    def _pack_record(self, value: Any) -> bytes:
        """`tobytes` would first make an array of it."""
        return b"".join([value]) if value.dtype in self._accepted else self._pack_array(value)

    def _pack_array(self, value: Any) -> bytes:
        array, ctype = ndarrays.plain(ndarrays.as_array(value)[0]), self._ctype
        if ctype.size and (array.size != 1 or array.dtype not in self._accepted):
            check_elements(ctype, array.dtype, Rows(array.size), "a value")
            if array.nbytes != ctype.size:
                raise TypeError(f"got {array.nbytes} bytes, and takes one struct of {ctype.size}")
            if array.size == 1:
                self._accepted.add(array.dtype)
        return array.tobytes()

    @functools.cached_property
    def _fields(self) -> list[tuple[slice, Any]]:
        # The compiler does not tell whether an integer is signed.
        return [
            (
                slice(at, at + n),
                packers(C_NAMES[np.dtype(f"{'f' if real else 'i'}{n}")], 1, not real),
            )
            for at, n, real in self._ctype.fields
        ]

    def _pack_scalars(self, value: Any) -> bytes:
        numbers, data = [*scalars_in(value)], bytearray(self._ctype.size)
        if len(numbers) != len(self._fields):
            raise TypeError(
                f"got {len(numbers)} numbers, and the struct has {len(self._fields)}. Give them "
                "all, in the order of its fields, or one record of a structured array"
            )
        for number, (place, packer) in zip(numbers, self._fields, strict=True):
            data[place] = packer.pack(number)
        return bytes(data)


struct_packers = functools.lru_cache(maxsize=256)(StructPackers)


def has_known_fields(ctype: CType) -> bool:
    """Whether they reach its last padding. The probe may show only a struct's start."""
    if not ctype.fields or ctype.has_union is not False:
        return False
    return ctype.size - sum(ctype.fields[-1][:2]) < ctype.alignment


def scalars_in(value: object) -> Iterator[object]:
    """The numbers in nested sequences, in order. A complex one is a pair."""
    if isinstance(value, np.ndarray | np.void):
        value = value.tolist()
    if isinstance(value, tuple | list):
        for item in value:
            yield from scalars_in(item)
    elif isinstance(value, complex | np.complexfloating):
        yield from (value.real, value.imag)
    else:
        yield value
