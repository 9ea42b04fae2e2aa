"""The root of the exception tree, and the exceptions that no status stands for."""


class Error(Exception):
    """An OpenCL call failed, or would have.

    `cl.errors` has a subclass for each status, such as `InvalidValue`. Those for a failed
    allocation are also `MemoryError`. A mistake that Python can see raises `TypeError`,
    `ValueError`, `IndexError` or `OverflowError` instead, before the driver is called.

    Parameters
    ----------
    message
        What went wrong.
    code
        The OpenCL status, if there is one.
    function
        The C function that returned the status.

    Examples
    --------
    >>> try:
    ...     cl.Buffer(context, context.max_mem_alloc_size + 1)
    ... except cl.Error as error:
    ...     print(type(error).__name__, error.code, isinstance(error, MemoryError))
    MemObjectAllocationFailure -4 True
    """

    code: int | None = None
    """The OpenCL status, if there is one."""
    function: str | None = None
    """The C function that returned the status."""
    _STATUS_NAME = "an unknown status"

    def __init__(
        self, message: str = "", *, code: int | None = None, function: str | None = None
    ) -> None:
        super().__init__(message)
        self.function = function
        if code is not None:
            self.code = code


class ClosedError(Error):
    """An object was used after its `close()`."""


class UnsupportedError(Error):
    """The platform or device lacks a version, extension or capability."""


class ForkError(Error):
    """OpenCL was used in a child that was forked after its parent had used it.

    Drivers do not survive a fork. Start processes with the `spawn` method instead.
    """
