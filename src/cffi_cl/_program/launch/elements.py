"""Whether the scalars of some data lie as those of a C type do."""

from __future__ import annotations

import itertools
import math

from cffi_cl._memory.host.dtypes import (
    C_NAMES,
    SCALARS,
    DType,
    c_type_of,
    conversion,
    describe,
    leaves,
)
from cffi_cl._memory.storage import SHORT_ROW, Rows
from cffi_cl._program.signature import CType

_REINTERPRET = ".view(dtype) reinterprets the bytes and converts nothing"


def check_elements(ctype: CType, dtype: DType, rows: Rows, what: str) -> None:
    if ctype.scalar:
        _check_scalars(ctype, dtype, what)
    elif not _are_parts(ctype, dtype, rows):
        _check_records(ctype._replace(fields=()) if ctype.has_union else ctype, dtype, what)


def check_rows(ctype: CType, dtype: DType, rows: Rows, shape: object) -> None:
    """A shape must hold whole vectors or structs. A flat one may have a tail, unless padded."""
    count = ctype.size // math.gcd(ctype.size, dtype.itemsize)
    length, is_whole = rows.length, rows.factor % math.gcd(count, 16) == 0
    if not length:
        suits = is_whole or ctype.lanes != 3
    elif ctype.lanes == 3:
        suits = length % count == 0
    elif ctype.scalar:  # Rows of 3 add up to whole 4-vectors only by chance.
        suits = is_whole and (length, count) != (3, 4)
    else:
        suits = is_whole and (length > SHORT_ROW or length % count == 0 or count % length == 0)
    if not suits:
        last = shape[-1] if isinstance(shape, tuple) and shape else 1
        name = f"a {ctype.scalar}{ctype.lanes}" if ctype.scalar else "the struct"
        raise ValueError(
            f"got shape {shape}, whose rows have {last * dtype.itemsize} bytes, and {name} has "
            f"{ctype.size}. Give the array a last axis of {count}, padded if need be. If the "
            "kernel does read across rows, pass a buffer's .view(None)"
        )


def _check_scalars(ctype: CType, dtype: DType, what: str) -> None:
    given, wanted = c_type_of(dtype), SCALARS[ctype.scalar]
    is_byte = dtype.kind in "bS" and ctype.scalar in ("char", "uchar")
    if is_byte or (given and given[0] in (ctype.scalar, "u" * ctype.any_sign + ctype.scalar)):
        return
    if dtype.names and dtype.itemsize % ctype.size == 0:  # PyOpenCL's vectors are records.
        scalars = [scalar for _, scalar, _ in leaves(dtype)]
        is_dense = len(scalars) * wanted.itemsize == dtype.itemsize
        if set(scalars) == {wanted} and (is_dense or dtype.itemsize == ctype.size):
            return
    cure = ""
    if given:
        call = conversion(dtype, wanted)
        cure = f"Convert the values, if they fit, with {call}, or declare" if call else "Declare"
        cure += f" the parameter as `{given[0]}{'2' * (given[1] == 2)} *`. "
    raise TypeError(f"got {what} of {describe(dtype)}, not of {wanted}.\n{cure}{_REINTERPRET}")


def _are_parts(ctype: CType, dtype: DType, rows: Rows) -> bool:
    """Whether plain numbers can make up a struct or a union."""
    if not (given := c_type_of(dtype)):
        return False
    has_its_size = ctype.size in (dtype.itemsize, dtype.itemsize * rows.length)
    if not ctype.fields or (ctype.has_union and has_its_size):
        return has_its_size
    scalar = SCALARS[given[0]]
    if {field[1:] for field in ctype.fields} != {(scalar.itemsize, scalar.kind == "f")}:
        return False
    offset, size, _ = ctype.fields[-1]
    is_dense = offset + size == len(ctype.fields) * size == ctype.size
    # Nothing but its rows shows that an array has a struct's padding too.
    has_long_rows = rows.length > SHORT_ROW and ctype.has_union is False
    return is_dense or has_long_rows or ctype.size == dtype.itemsize * rows.length


def _check_records(ctype: CType, dtype: DType, what: str) -> None:
    cure = f"cl.struct_dtype() lays a dtype out as the device does, while {_REINTERPRET}"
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
    if not dtype.names and dtype.kind != "V" and not c_type_of(dtype):
        raise TypeError(f"got {what} of {dtype}, not of structs. {cure}")
    starts = {offset for offset, _, _ in itertools.islice(leaves(dtype), 8 * len(ctype.fields))}
    for offset in theirs.keys() - starts if starts else ():
        raise TypeError(
            f"got {what} of {describe(dtype)}, which lacks {_field_at(ctype, offset)}. {cure}"
        )


def _field_at(ctype: CType, at: int) -> str:
    offset, size, is_float = next(f for f in ctype.fields if f[0] <= at < f[0] + f[1])
    return f"a {size}-byte {'float' if is_float else 'integer'} at byte {offset}"
