"""Sends a call that names no platform to the platform of the handles that it is given."""

from collections.abc import Callable
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver import calls
from cffi_cl._driver.discovery import installed
from cffi_cl._driver.native import Native, list_platforms
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl.errors import UnsupportedError

_CORE_OBJECTS = "platform_id device_id context command_queue mem program kernel event sampler"
CORE_HANDLES = frozenset(f"cl_{kind}" for kind in _CORE_OBJECTS.split())
_DISPATCHABLE = frozenset(map(ffi.typeof, CORE_HANDLES))
_CONTEXT_PROPERTIES = ffi.typeof("cl_context_properties")


class System(Implementation):
    """Every installed platform, as one Implementation."""

    def __init__(self) -> None:
        # An extension's objects need not start with a dispatch table, so their maker is noted.
        self._makers: dict[CData, Native] = {}

    def __repr__(self) -> str:
        return "<Implementation of every installed platform>"

    def function(self, name: str) -> Callable[..., Any]:
        natives = installed().natives
        if len(natives) == 1:
            return natives[0].front.function(name)
        functions = [native.front.function(name) for native in natives]
        # A loader's own symbol, where every platform may take it, does the routing in C.
        is_shared = functions and all(function is functions[0] for function in functions)
        return functions[0] if is_shared else super().function(name)

    def call(self, name: str, *arguments: Any) -> Any:
        if name == "clGetPlatformIDs":
            return list_platforms([native.platform for native in installed().natives], *arguments)
        if not installed().natives:
            raise UnsupportedError(installed().explain(), function=name)
        native = self._owner(arguments) or installed().natives[0]
        result = getattr(native.front, name)(*arguments)
        is_handle = name.startswith(("clCreate", "clRemap"))
        if is_handle and isinstance(result, ffi.CData) and ffi.typeof(result) not in _DISPATCHABLE:
            self._makers[result] = native
        return result

    def _owner(self, arguments: tuple[Any, ...]) -> Native | None:
        for argument in arguments:
            if isinstance(argument, list | tuple) and argument:
                if isinstance(argument[0], int):
                    argument = _named_platform(argument)
                else:
                    argument = argument[0]
            if not isinstance(argument, ffi.CData) or not argument:
                continue
            if argument in self._makers:
                return self._makers[argument]
            ctype = ffi.typeof(argument)
            item = getattr(ctype, "item", None)
            if item in _DISPATCHABLE and (ctype.kind == "pointer" or len(argument)):
                argument = argument[0]
            elif item is _CONTEXT_PROPERTIES:
                argument = _named_platform(argument)
            if argument and ffi.typeof(argument) in _DISPATCHABLE:
                return installed().owner_of(argument)
        return None


def _named_platform(properties: CData) -> CData:
    index = 0
    while properties[index] and properties[index] != c.CL_CONTEXT_PLATFORM:
        index += 2
    return ffi.cast("cl_platform_id", properties[index + 1]) if properties[index] else calls.NULL


SYSTEM = System()
