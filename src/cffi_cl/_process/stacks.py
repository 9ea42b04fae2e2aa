"""Gives the threads that a driver starts room for a work-group's private memory.

PoCL puts a copy for each of up to 4,096 work-items on one thread's stack, so with the usual 8 MiB a
kernel that has a private array of 2 KiB ends the process. Pages that are not used cost nothing.
"""

import contextlib
import ctypes
import sys
from collections.abc import Iterator

STACK_BYTES = 128 << 20
_Attributes = ctypes.c_int64 * 16  # More than `pthread_attr_t` has anywhere.


@contextlib.contextmanager
def large_stacks() -> Iterator[None]:
    """Surrounds each call that may start a driver's devices. Only glibc can do this."""
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if libc is None or not hasattr(libc, "gnu_get_libc_version") or _is_address_space_short():
        yield
        return
    attributes, before = _Attributes(), ctypes.c_size_t()
    libc.pthread_getattr_default_np(attributes)
    libc.pthread_attr_getstacksize(attributes, ctypes.byref(before))

    def set_size(nbytes: int) -> None:
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(nbytes))
        libc.pthread_setattr_default_np(attributes)

    set_size(max(before.value, STACK_BYTES))
    try:
        yield
    finally:
        set_size(before.value)
        libc.pthread_attr_destroy(attributes)


def _is_address_space_short() -> bool:
    """Whether unused pages count against a limit. PoCL aborts if it cannot have a thread."""
    import resource  # Windows has no such module.

    with contextlib.suppress(OSError), open("/proc/sys/vm/overcommit_memory", "rb") as mode:
        if mode.read(1) == b"2":
            return True
    limits = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    return any(resource.getrlimit(limit)[0] != resource.RLIM_INFINITY for limit in limits)
