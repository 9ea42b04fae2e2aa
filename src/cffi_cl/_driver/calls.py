"""The three shapes that OpenCL calls come in: create, query and list."""

from collections.abc import Callable
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl.errors import check, error_for

NULL: CData = ffi.NULL
new: Callable[..., CData] = ffi.new

_STATUS_POINTER = ffi.typeof("cl_int *")
_UINTPTR = ffi.typeof("uintptr_t")


def address_of(pointer: CData) -> int:
    return int(ffi.cast(_UINTPTR, pointer))


def call(api: Implementation, name: str, *arguments: Any) -> None:
    """Call a function that returns a status."""
    if status := getattr(api, name)(*arguments):
        raise error_for(status, name)


def create(api: Implementation, name: str, *arguments: Any) -> CData:
    """Call a function whose last parameter is `errcode_ret`."""
    status = new(_STATUS_POINTER)
    result = getattr(api, name)(*arguments, status)
    if status[0]:
        raise error_for(status[0], name)
    return result


def query_bytes(api: Implementation, name: str, *arguments: Any) -> bytes:
    """Ask a `clGet*Info` function for the size of its answer, and then for the answer."""
    size = new("size_t *")
    call(api, name, *arguments, 0, NULL, size)
    answer = new("char[]", size[0])
    if size[0]:
        call(api, name, *arguments, size[0], answer, NULL)
    return bytes(ffi.buffer(answer))


def query_value(api: Implementation, name: str, ctype: str, *arguments: Any) -> Any:
    """Ask a `clGet*Info` function for one number or handle."""
    answer = new(ctype + " *")
    call(api, name, *arguments, ffi.sizeof(ctype), answer, NULL)
    return answer[0]


def listed(api: Implementation, name: str, ctype: str, *arguments: Any, none: int = 0) -> CData:
    """Ask a function for a count, then for that many items. The status `none` means no items."""
    count = new("cl_uint *")
    status = getattr(api, name)(*arguments, 0, NULL, count)
    check(0 if status == none else status, name)
    items = new(f"{ctype}[]", 0 if status else count[0])
    if len(items):
        call(api, name, *arguments, len(items), items, NULL)
    return items


def text_of(answer: bytes) -> str:
    return answer.partition(b"\0")[0].decode(errors="replace")


def version_of(text: str) -> tuple[int, int]:
    """The number in "OpenCL 3.0 vendor text", or in a bare "3.0"."""
    major, minor = text.removeprefix("OpenCL ").split()[0].split(".")[:2]
    return int(major), int(minor)


def needs_text(needs: str) -> str:
    return f"OpenCL {needs}" if needs[0].isdigit() else f"the extension {needs}"
