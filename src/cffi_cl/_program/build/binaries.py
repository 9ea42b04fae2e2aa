"""The format of `Program.binaries` and of the cache's entries.

    magic (8 bytes) | version (uint32) | CRC-32 of the rest (uint32) | length of the rest (uint64)
    length of the JSON (uint64) | JSON | each device's binary

Integers are little-endian. The checksum is there because a damaged binary aborts some drivers.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from typing import Any

from cffi_cl._generated.constants import CL_INVALID_BINARY
from cffi_cl._program.built import Built
from cffi_cl._program.signature import CType, Parameter, Signature
from cffi_cl._runtime.device import Device
from cffi_cl.errors import InvalidBinary

MAGIC = b"\x89CLPROG\n"
_VERSION = 2
"""In 1, a type had no `has_union`, and a parameter had a sixth item, which is ignored."""
_HEADER = struct.Struct("<8sIIQ")
_LENGTH = struct.Struct("<Q")


def pack(built: Built, devices: Sequence[Device], binaries: Sequence[bytes]) -> bytes:
    import json  # Only those who save or load programs pay for its import.

    about = {
        "binaries": [[*_identity(d), len(b)] for d, b in zip(devices, binaries, strict=True)],
        "executable": built.is_executable,
        "options": built.options,
        "ragged": built.may_be_ragged,
        "log": built.log,
        "appendix": built.appendix,
        "signatures": list(built.signatures.values()),
    }
    text = json.dumps(about).encode()
    rest = b"".join([_LENGTH.pack(len(text)), text, *binaries])
    return _HEADER.pack(MAGIC, _VERSION, zlib.crc32(rest), len(rest)) + rest


def unpack(data: bytes, devices: Sequence[Device]) -> tuple[Built, list[bytes]]:
    """What was packed, with a binary for each of `devices`. Raises `InvalidBinary`."""
    import json

    if not data.startswith(MAGIC[: len(data)]):
        raise _invalid("were not made by Program.binaries; see Program.from_unchecked_binaries")
    _, version, checksum, length = _HEADER.unpack_from(data.ljust(_HEADER.size, b"\0"))
    rest = data[_HEADER.size :]
    if version > _VERSION:
        raise _invalid(f"are in format {version}, which needs a newer cffi_cl")
    if not version or not rest or (len(rest), zlib.crc32(rest)) != (length, checksum):
        raise _invalid("are cut short or damaged")
    end = _LENGTH.size + _LENGTH.unpack_from(rest)[0]
    about = json.loads(rest[_LENGTH.size : end])
    saved = {}
    for platform, name, size in about["binaries"]:
        saved[platform, name] = rest[end : end + size]
        end += size
    for device in devices:
        if _identity(device) not in saved:
            names = ", ".join(f"{name} ({platform})" for platform, name in saved)
            raise _invalid(f"are for {names}, not for {device.name} ({device.platform.name})")
    signatures = {s.name: s for s in map(_signature, about["signatures"])}
    built = Built(signatures, about["options"], about["log"], about["executable"])
    built.may_be_ragged, built.appendix = about["ragged"], about.get("appendix", "")
    return built, [saved[_identity(device)] for device in devices]


def _signature(lists: list[Any]) -> Signature:
    parameters = []
    for name, declaration, form, (scalar, lanes, size, align, fields, *more), *rest in lists[1]:
        ctype = CType(scalar, lanes, size, align, tuple(map(tuple, fields)), *more)
        parameters.append(Parameter(name, declaration, form, ctype, *rest[:1]))
    return Signature(lists[0], tuple(parameters))


def _identity(device: Device) -> tuple[str, str]:
    return device.platform.name, device.name


def _invalid(problem: str) -> InvalidBinary:
    return InvalidBinary(f"these binaries {problem}", code=CL_INVALID_BINARY)
