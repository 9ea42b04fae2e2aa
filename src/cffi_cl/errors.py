"""Exceptions: `Error`, and a subclass per OpenCL status, such as `InvalidValue`."""

from cffi_cl._base.errors import ClosedError as ClosedError
from cffi_cl._base.errors import Error as Error
from cffi_cl._base.errors import ForkError as ForkError
from cffi_cl._base.errors import UnsupportedError as UnsupportedError
from cffi_cl._base.hints import hint as _hint
from cffi_cl._generated.errors import *  # noqa: F403
from cffi_cl._generated.errors import BY_CODE


class BuildError(Error):
    """A program did not compile or link. The message shows the file, the line and its text.

    Examples
    --------
    >>> try:
    ...     cl.Program(context, "kernel void wrong(global int *x) { *x = missing; }")
    ... except cl.BuildError as error:
    ...     print("missing" in error.log)
    True
    """

    log = ""
    """The compiler's own output."""


class CompilerWarning(UserWarning):
    """The compiler doubts a line of a program's source. The build option `-w` silences it."""


class KernelFault(Error):
    """A kernel made a mistake, such as a write past the end of a buffer.

    It is raised only under `cffi-cl check`, `pytest --cl-check` or `CFFI_CL_CHECK`. The message
    has all that was found, and the attributes describe the first finding.

    Attributes
    ----------
    kernel
        The kernel's name.
    parameter
        The name of the parameter whose memory was misused. None for the simulator's findings.
    index
        The element of that parameter which was written: the farthest, if it is out of range.
    source_line
        The line in the kernel's source. Only the simulator knows it.
    filename, lineno
        The line of Python that launched the kernel.
    """

    kernel = ""
    parameter: str | None = None
    index: int | None = None
    source_line: int | None = None
    filename = ""
    lineno = 0


def error_for(status: int, function: str | None = None) -> Error:
    """Return the exception for a status, saying what it usually means for that C function."""
    kind = BY_CODE.get(status, Error)
    name = kind._STATUS_NAME
    message = f"{function or 'an OpenCL call'} failed with {name} ({status})"
    meaning = _hint(name, function or "")
    return kind(f"{message}: {meaning}" if meaning else message, code=status, function=function)


def check(status: int, function: str | None = None) -> None:
    """Raise the exception for a status, unless it is `CL_SUCCESS`.

    Parameters
    ----------
    status
        What a function of `cffi_cl.raw` returned.
    function
        That function's name, for the message.

    Examples
    --------
    >>> cl.errors.check(cl.raw.CL_INVALID_VALUE, "clFlush")
    Traceback (most recent call last):
    cffi_cl...InvalidValue: clFlush failed with CL_INVALID_VALUE (-30): ...
    """
    if status:
        raise error_for(status, function)
