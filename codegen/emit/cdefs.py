"""The out-of-line ABI module: importing it parses no C."""

import contextlib
import io
from collections.abc import Iterator

import cffi

from codegen.model import InputError, Model


def module(model: Model) -> Iterator[str]:
    ffi = cffi.FFI()
    source = io.StringIO()
    try:
        ffi.cdef(model.declarations.cdef)
        ffi.set_source("cffi_cl._generated.cdefs", None)
        with contextlib.redirect_stdout(io.StringIO()):
            ffi.emit_python_code(source)  # type: ignore[arg-type]  # cffi takes a file too.
    except (cffi.CDefError, cffi.FFIError) as error:
        raise InputError(f"cffi rejects the declarations: {error}") from None
    yield source.getvalue().rstrip()


def stub(_: Model) -> Iterator[str]:
    yield "from typing import Any\n\nffi: Any"
