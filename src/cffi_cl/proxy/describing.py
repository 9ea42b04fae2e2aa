"""Arguments as a person would want to read them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cffi_cl._driver.calls import address_of, text_of
from cffi_cl._driver.string_for import GROUPS, string_for
from cffi_cl._generated.cdefs import ffi
from cffi_cl._runtime.properties import PropertyList
from cffi_cl.proxy.prototypes import NESTED, Prototype

_LONGEST = 200
_LISTS = (
    "cl_context_properties",
    "cl_queue_properties",
    "cl_mem_properties",
    "cl_sampler_properties",
)


def describe_arguments(
    prototype: Prototype, arguments: Sequence[Any], status: int
) -> dict[str, str]:
    """After the call, so that outputs show. It reads no more than the driver may have."""
    named = dict(zip(prototype.names, arguments, strict=True))
    described = {}
    for at, (name, base, depth) in enumerate(prototype.parameters):
        value = arguments[at]
        # A refused call's arrays may be shorter than it claims.
        if depth and value and not status:
            text = _contents(prototype, at, arguments, named)
        else:
            text = string_for(base)(value) if not depth and base in GROUPS else describe(value)
        described[name] = text if len(text) <= _LONGEST else text[:_LONGEST] + "..."
    return described


def describe(value: Any) -> str:
    if isinstance(value, ffi.CData):
        return hex(address_of(value)) if value else "NULL"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    return f"<{len(value)} bytes>" if isinstance(value, bytes) else str(value)


def _contents(
    prototype: Prototype, at: int, arguments: Sequence[Any], named: dict[str, Any]
) -> str:
    name, base, depth = prototype.parameters[at]
    value = arguments[at]
    if at in prototype.arrays:
        return describe([value[i] for i in range(min(prototype.length(at, arguments), 16))])
    if base == "char" and depth == 1:
        return repr(text_of(value if isinstance(value, bytes) else ffi.string(value, _LONGEST + 1)))
    if base in _LISTS:
        pairs: dict[int, int] = {}
        # After a nested list the words are no longer pairs.
        while (key := value[2 * len(pairs)]) and key not in pairs and not NESTED & pairs.keys():
            pairs[key] = value[2 * len(pairs) + 1]
        return str(PropertyList(base, pairs))
    if base == "size_t" and "_work_" in name:
        return describe([value[i] for i in range(named["work_dim"])])
    if base == "size_t" and name.endswith(("origin", "region")):
        return describe([value[i] for i in range(3)])
    if name == "arg_value" and "arg_size" in named:
        data = (
            value
            if isinstance(value, bytes)
            else ffi.buffer(ffi.cast("char *", value), named["arg_size"])
        )
        return f"bytes {bytes(data[:64]).hex()}"
    if base == "cl_image_format" and name == "image_format" and isinstance(value, ffi.CData):
        order = string_for("cl_channel_order")(value.image_channel_order)
        return f"{{{order}, {string_for('cl_channel_type')(value.image_channel_data_type)}}}"
    is_number_out = name.endswith("_ret") or (name.startswith("num_") and base == "cl_uint")
    return describe([value[0]] if is_number_out else value)
