"""OpenCL C's types as NumPy dtypes: scalars, vectors, and structs laid out as devices do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

DType: TypeAlias = "np.dtype[Any]"

SCALARS: dict[str, DType] = {
    name: np.dtype(code)
    for name, code in zip(
        "char uchar short ushort int uint long ulong half float double".split(),
        "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split(),
        strict=True,
    )
}
C_NAMES: dict[DType, str] = {dtype: name for name, dtype in SCALARS.items()}
LANES = (2, 3, 4, 8, 16)

_METADATA = "opencl"


def parse_type(name: str) -> tuple[str, int] | None:
    """`"float4"` gives `("float", 4)`, and `"int"` gives `("int", 1)`."""
    scalar = name.rstrip("0123456789")
    lanes = name[len(scalar) :]
    if scalar in SCALARS and (not lanes or lanes in map(str, LANES)):
        return scalar, int(lanes or 1)
    return None


def stored_lanes(lanes: int) -> int:
    return 4 if lanes == 3 else lanes


def c_type_of(dtype: DType) -> tuple[str, int] | None:
    """The scalar or vector that holds a NumPy scalar: complex is a pair, and bool a byte."""
    if dtype.kind == "c":
        part = C_NAMES.get(np.dtype(f"f{dtype.itemsize // 2}"))
        return (part, 2) if part else None
    name = "uchar" if dtype.kind == "b" else C_NAMES.get(dtype)
    return (name, 1) if name else None


def native(dtype: DType) -> DType:
    if dtype.isbuiltin == 1:
        return dtype
    # isnative overlooks the arrays inside records.
    swapped = dtype.newbyteorder("=")
    return dtype if swapped == dtype else swapped


def device_dtype(dtype: DTypeLike) -> DType:
    """A dtype for memory that kernels see. A swapped one would promise bytes that it has not."""
    given: DType = np.dtype(dtype)
    if not given.hasobject and native(given) is not given:
        raise TypeError(
            f"{given} is byte-swapped, and a device holds numbers in native byte order. For new "
            "memory or a conversion, ask for np.dtype(dtype).newbyteorder('='). For bytes that "
            "are swapped, copy in np.frombuffer(data, dtype), which keeps their values; to get "
            "such bytes, use .astype(dtype) on the host."
        )
    return given


def vector_dtype(name: str) -> np.dtype[Any]:
    """Return the dtype of an OpenCL C vector.

    An array or buffer of it has a last axis of that length: 4 for the 3-vectors, which are padded.

    Parameters
    ----------
    name
        The type's name in OpenCL C, such as `"float4"`.

    Examples
    --------
    >>> np.zeros(10, cl.vector_dtype("float3")).shape
    (10, 4)
    """
    parsed = parse_type(name) if isinstance(name, str) else None
    if parsed is None or parsed[1] == 1:
        raise ValueError(
            f"{name!r} is no OpenCL vector: that is one of {', '.join(SCALARS)}, "
            "followed by 2, 3, 4, 8 or 16"
        )
    scalar, lanes = SCALARS[parsed[0]], stored_lanes(parsed[1])
    about = (name, scalar.itemsize * lanes, ())
    return np.dtype((scalar, (lanes,)), metadata={_METADATA: about})


def struct_dtype(
    name: str, fields: Mapping[str, Any] | Iterable[tuple[Any, ...]] | np.dtype[Any]
) -> np.dtype[Any]:
    """Return a structured dtype with the offsets and size that the struct has on a device.

    `struct_declaration` gives the matching OpenCL C, to put before a program's source.

    Parameters
    ----------
    name
        The struct's name in C.
    fields
        A dict from names to types, a list of `(name, type)` and `(name, type, shape)`, or a
        structured dtype, whose own offsets are ignored. A type is a NumPy scalar type, an OpenCL C
        name such as `"float3"`, a `vector_dtype` or one of PyOpenCL's, another `struct_dtype`, or
        `(type, shape)` for an array.

    Raises
    ------
    TypeError
        If OpenCL C has no type for a field.

    Examples
    --------
    >>> Body = cl.struct_dtype("Body", {"mass": np.float32, "position": "float3"})
    >>> Body.fields["position"][1], Body.itemsize
    (16, 32)
    """
    _check_identifier(name)
    names, formats, offsets, lines = [], [], [], []
    nested: dict[str, str] = {}
    size, alignment = 0, 1
    for field, ctype in _named_types(fields):
        _check_identifier(field)
        dtype = _field_dtype(field, ctype)
        if not dtype.itemsize:
            raise ValueError(f"field {field} is empty, which C does not allow")
        element, extents = dtype, ""
        while element.subdtype and not _about(element):
            extents += "".join(f"[{extent}]" for extent in element.shape)
            element = element.subdtype[0]
        c_name, field_alignment, declarations = _about(element) or _about_plain(field, element)
        for inner, text in declarations:
            if inner == name or nested.setdefault(inner, text) != text:
                raise ValueError(f"two different structs are named {inner}")
        offset = -(-size // field_alignment) * field_alignment
        size, alignment = offset + dtype.itemsize, max(alignment, field_alignment)
        names.append(field)
        formats.append(dtype)
        offsets.append(offset)
        # A compiler that follows arm64's C ABI aligns no vector beyond 16 bytes unasked.
        aligned = f" __attribute__((aligned({field_alignment})))" if field_alignment > 16 else ""
        lines.append(f"    {c_name} {field}{extents}{aligned};\n")
    if not names:
        raise ValueError(f"struct {name} has no field, which C does not allow")
    # Guarded, so that the declarations of two structs that share a third can be joined.
    guard = f"CFFI_CL_STRUCT_{name}"
    own = (
        f"#ifndef {guard}\n#define {guard}\ntypedef struct {name} {{\n{''.join(lines)}}} {name};\n"
    )
    about = (name, alignment, (*nested.items(), (name, own + "#endif\n")))
    itemsize = -(-size // alignment) * alignment
    layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize}
    struct: DType = np.dtype(layout, metadata={_METADATA: about})
    return struct


def struct_declaration(dtype: np.dtype[Any]) -> str:
    """Return the OpenCL C `typedef` of a struct, after those of the structs in it.

    Parameters
    ----------
    dtype
        A result of `struct_dtype`. Any other dtype raises `TypeError`.

    Examples
    --------
    >>> print(cl.struct_declaration(cl.struct_dtype("Pair", {"key": "int", "value": "float"})))
    #ifndef CFFI_CL_STRUCT_Pair
    #define CFFI_CL_STRUCT_Pair
    typedef struct Pair {
        int key;
        float value;
    } Pair;
    #endif
    """
    about = _about(np.dtype(dtype))
    if not about or not about[2]:
        raise TypeError(f"{dtype} was not made by struct_dtype(), so it has no name in C")
    return "".join(text for _, text in about[2])


def leaves(dtype: DType, offset: int = 0, path: str = "") -> Iterator[tuple[int, DType, str]]:
    """The offset, dtype and path of each real scalar in a dtype, lazily."""
    if dtype.subdtype:
        element = dtype.subdtype[0]
        for start in range(0, dtype.itemsize, element.itemsize or 1):
            yield from leaves(element, offset + start, path)
    elif dtype.names and dtype.fields:
        for name in dtype.names:
            field, start = dtype.fields[name][:2]
            yield from leaves(field, offset + start, f"{path}.{name}".lstrip("."))
    elif dtype.kind == "S":
        yield from ((offset + i, SCALARS["char"], path) for i in range(dtype.itemsize))
    elif parsed := ("long", 1) if dtype.kind in "mM" else c_type_of(dtype):
        scalar = SCALARS[parsed[0]]
        yield from ((offset + i * scalar.itemsize, scalar, path) for i in range(parsed[1]))


def has_padding_lane(dtype: DType) -> bool:
    """Whether it is a `vector_dtype` of three lanes, or an array of those."""
    if about := _about(dtype):
        return not dtype.names and about[0].endswith("3")
    return bool(dtype.subdtype) and has_padding_lane(dtype.base)


def conversion(given: DType, wanted: DType) -> str:
    """The call that brings values to a dtype, or to pairs of it. Empty if it would damage them."""
    if given.kind == "c" and wanted.kind == "f" and wanted.itemsize in (4, 8):
        wanted = np.dtype(f"c{2 * wanted.itemsize}")
    are_numbers = given.kind in "biufc" and wanted.kind in "iufc"
    is_kept = are_numbers and given != wanted and np.can_cast(given, wanted, "same_kind")
    return f".astype(np.{wanted})" if is_kept else ""


def describe(dtype: DType | None) -> str:
    if dtype is None:
        return "bytes"
    about = _about(dtype)
    return about[0] if about else f"{dtype.itemsize}-byte records" if dtype.names else str(dtype)


def _about(dtype: DType) -> tuple[str, int, tuple[tuple[str, str], ...]] | None:
    """A vector's or struct's name in C, its alignment, and the declarations that it needs."""
    return dtype.metadata.get(_METADATA) if dtype.metadata else None


def _about_plain(field: str, dtype: DType) -> tuple[str, int, tuple[tuple[str, str], ...]]:
    """As `_about`, for a dtype that was not made here."""
    parsed = _vector_of_record(dtype) if dtype.names else c_type_of(dtype)
    if parsed is None:
        cure = "; make it with struct_dtype()" if dtype.names else ""
        raise TypeError(f"field {field} is {dtype}, which OpenCL C does not have{cure}")
    scalar, lanes = parsed
    return scalar + str(lanes) * (lanes > 1), dtype.itemsize, ()


def _vector_of_record(dtype: DType) -> tuple[str, int] | None:
    """PyOpenCL's vectors are records of `s0`, `s1` and so on, with padding after three."""
    names = dtype.names or ()
    lanes = sum(name == f"s{lane}" for lane, name in enumerate(names))
    if lanes not in LANES or len(names) != stored_lanes(lanes) or dtype[0] not in C_NAMES:
        return None
    packed = np.dtype((dtype[0], len(names)))
    is_packed = [leaf[:2] for leaf in leaves(dtype)] == [leaf[:2] for leaf in leaves(packed)]
    return (C_NAMES[dtype[0]], lanes) if is_packed and dtype.itemsize == packed.itemsize else None


def _named_types(fields: Any) -> list[tuple[Any, Any]]:
    if isinstance(fields, np.dtype) and fields.names is not None:
        return [(name, fields[name]) for name in fields.names]
    if isinstance(fields, Mapping):
        return list(fields.items())
    listed = list(fields) if isinstance(fields, Iterable) else [fields]
    for item in listed:
        if not isinstance(item, tuple | list) or len(item) not in (2, 3):
            raise TypeError(
                "fields are a dict from names to types, a list of (name, type) or "
                f"(name, type, shape), or a structured dtype, but got {item!r:.60}"
            )
    return [(name, (ctype, *shape) if shape else ctype) for name, ctype, *shape in listed]


def _field_dtype(field: str, ctype: Any) -> DType:
    """A name means what it does in OpenCL C. To NumPy, "int" and "float" have 64 bits."""
    if isinstance(ctype, tuple) and len(ctype) == 2:
        return np.dtype((_field_dtype(field, ctype[0]), ctype[1]))
    if not isinstance(ctype, str):
        return device_dtype(ctype)
    if not (parsed := parse_type(ctype)):
        if (element := ctype.lstrip("0123456789(,) <>=|")) in SCALARS:
            raise ValueError(
                f"field {field}: {ctype!r} is NumPy's notation with a name of OpenCL C's. "
                f"For an array, write ({element!r}, count)."
            )
        return device_dtype(ctype)
    if parsed[1] > 1 and hasattr(np, ctype):
        raise ValueError(
            f"field {field}: {ctype!r} is a scalar in NumPy and a vector in OpenCL C. "
            f"Write np.{ctype} or vector_dtype({ctype!r})."
        )
    return vector_dtype(ctype) if parsed[1] > 1 else SCALARS[ctype]


def is_identifier(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) is not None


def _check_identifier(name: object) -> None:
    if not is_identifier(name):
        raise ValueError(f"{name!r} is not a name in C")
