"""Exceptions: `Error`, and a subclass per OpenCL status, such as `InvalidValue`."""

from cffi_cl._base.errors import ClosedError as ClosedError
from cffi_cl._base.errors import Error as Error
from cffi_cl._base.errors import ForkError as ForkError
from cffi_cl._base.errors import UnsupportedError as UnsupportedError
from cffi_cl._base.hints import hint as _hint
from cffi_cl._generated.errors import *  # noqa: F403
from cffi_cl._generated.errors import BY_CODE


class BuildError(Error):
    """A program did not compile or link."""

    log = ""
    """The compiler's own output."""


class CompilerWarning(UserWarning):
    """The compiler doubts a line of a program's source. The build option `-w` silences it."""


def error_for(status: int, function: str | None = None) -> Error:
    """The exception for a status, saying what it usually means for that C function."""
    kind = BY_CODE.get(status, Error)
    name = f"{kind.__doc__}" if status in BY_CODE else "an unknown status"
    message = f"{function or 'an OpenCL call'} failed with {name} ({status})"
    meaning = _hint(name, function or "")
    return kind(f"{message}: {meaning}" if meaning else message, code=status, function=function)


def check(status: int, function: str | None = None) -> None:
    """Raise the exception for a status, unless it is `CL_SUCCESS`."""
    if status:
        raise error_for(status, function)
