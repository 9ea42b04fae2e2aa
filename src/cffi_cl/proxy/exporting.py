"""Gives native code real platform handles, whose dispatch table is made of Python callbacks."""

from __future__ import annotations

import atexit
import ctypes
import operator
import os
import sys
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, address_of, new
from cffi_cl._driver.native import platform_handles
from cffi_cl._generated import constants as c
from cffi_cl._generated.cdefs import ffi
from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.prototypes import PROTOTYPES
from cffi_cl.errors import UnsupportedError
from cffi_cl.proxy.prototypes import prototype_of
from cffi_cl.proxy.translation import Translator

_SLOTS = [name for name, _ in ffi.typeof("cl_icd_dispatch").fields if not name.endswith("_tag")]


def export(implementation: Implementation) -> list[int]:
    """Let native code in this process call an `Implementation` through its OpenCL loader.

    Parameters
    ----------
    implementation
        What it raises goes to `sys.excepthook`, and the caller gets an error status.

    Returns
    -------
    list[int]
        The address of a real platform handle for each of its platforms, for C code or PyOpenCL's
        `Platform.from_int_ptr`. They last as long as the process.
    """
    if not isinstance(implementation, Implementation):
        raise TypeError(f"export() takes an Implementation, not {type(implementation).__name__}")
    handles = platform_handles(implementation)
    exported = _Exported(implementation)
    return [exported.translator.outward(address_of(handle)) for handle in handles]


class _Exported:
    def __init__(self, implementation: Implementation) -> None:
        self._implementation = implementation
        self._table = new("cl_icd_dispatch *")
        self.translator = Translator(implementation, self._table)
        self._callbacks: dict[str, CData] = {}
        for name in _SLOTS:
            self._set_slot(name, self._entry_point(name))
        # Native code may hold its handles past the end of Python.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        atexit.register(self._disconnect)

    def _set_slot(self, name: str, function: Any) -> None:
        setattr(self._table, name, ffi.cast(ffi.typeof(getattr(self._table, name)), function))

    def _entry_point(self, name: str) -> CData:
        if name not in self._callbacks:
            # cffi's own default for a callback that fails is 0, which would read as success.
            error = {"error": c.CL_INVALID_OPERATION} if _gives_status(name) else {}
            if name in PROTOTYPES:
                callback = ffi.callback(f"{name}_pointer", lambda *a: self._serve(name, a), **error)
            else:  # Direct3D's slots, which have no prototypes here.
                callback = ffi.callback("clUnloadCompiler_pointer", lambda: error.get("error", 0))
            self._callbacks.setdefault(name, callback)
        return self._callbacks[name]

    def _serve(self, name: str, arguments: tuple[Any, ...]) -> Any:
        try:
            if name.startswith("clGetExtensionFunctionAddress"):
                return self._extension(name, arguments)
            result = self.translator.call(name, arguments)
            return operator.index(result) if _gives_status(name) else result
        except UnsupportedError:
            status = c.CL_INVALID_OPERATION
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
            code = getattr(error, "code", None)
            status = code if isinstance(code, int) and code < 0 else c.CL_INVALID_OPERATION
        return prototype_of(name).failure(arguments, status)

    def _extension(self, getter: str, arguments: tuple[Any, ...]) -> CData:
        """Never the driver's own function, which would not know our handles."""
        name = ffi.string(arguments[-1]).decode(errors="replace")
        if name not in PROTOTYPES:
            return NULL
        is_own = getattr(type(self._implementation), name) is not getattr(Implementation, name)
        if is_own or self.translator.call(getter, arguments):
            return ffi.cast("void *", self._entry_point(name))
        return NULL

    def _disconnect(self) -> None:
        """Put C functions in the table: foreign destructors run when Python no longer can."""
        if os.name == "posix":
            libc = ctypes.CDLL(None)
            # They ignore their arguments; the one returns 0, and the other never does.
            zero, error = (
                ctypes.cast(f, ctypes.c_void_p).value for f in (libc.sched_yield, libc.getpid)
            )
            for name in _SLOTS:
                is_tidying = name.startswith(("clRelease", "clFinish", "clWait", "clEnqueueUnmap"))
                self._set_slot(name, error if _gives_status(name) and not is_tidying else zero)


def _gives_status(name: str) -> bool:
    return PROTOTYPES[name][0] == "cl_int" if name in PROTOTYPES else "Create" not in name
