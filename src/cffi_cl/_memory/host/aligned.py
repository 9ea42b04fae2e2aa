"""Host memory that starts on a page, and lies between guard zones where launches are checked."""

from __future__ import annotations

import math
import os
import weakref
from typing import TYPE_CHECKING, Any

from cffi_cl._memory.host.ndarrays import BYTE, HostArray, Shape, address_range, empty, host_layout

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

ZONE_BYTES = 64 << 10
"""The length of a guard zone."""
LEAST_ZONED_BYTES = 4 * ZONE_BYTES
"""Less memory costs less to copy for each launch than to keep between zones."""
ZONED: weakref.WeakValueDictionary[tuple[int, int], HostArray] = weakref.WeakValueDictionary()
"""By the address and size of what lies between two zones, the array that owns it all."""

_PAGE = 4096
_LEAST_ROOM, _MOST_ROOM = 1 << 20, 32 << 20


def room_after(nbytes: int) -> int:
    """Unused bytes behind the last zone, so that a longer overrun still damages nothing."""
    return min(max(8 * nbytes, _LEAST_ROOM), _MOST_ROOM)


def aligned_bytes(nbytes: int, is_zoned: bool) -> HostArray:
    zone, room = (ZONE_BYTES, room_after(nbytes)) if is_zoned else (0, 0)
    whole = empty(_PAGE + nbytes + 2 * zone + room, BYTE)
    address = address_range(whole)[0]
    start = -address % _PAGE + zone
    if is_zoned:
        ZONED[address + start, nbytes] = whole
    return whole[start : start + nbytes]


def aligned_empty(shape: Shape, dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialised NumPy array that starts on a page boundary.

    Given to `Buffer.wrap`, it suits a pointer to any vector type. An ordinary array suits only
    vectors of up to 16 bytes.

    Parameters
    ----------
    shape, dtype
        As in `numpy.empty`.

    Examples
    --------
    >>> cl.aligned_empty((100, 16), np.float32).ctypes.data % 4096
    0
    """
    extents, element = host_layout(shape, dtype)
    nbytes = math.prod(extents) * element.itemsize
    # So that the checker need not copy it, should it be wrapped.
    is_zoned = nbytes >= LEAST_ZONED_BYTES and os.environ.get("CFFI_CL_CHECK") == "1"
    return aligned_bytes(nbytes, is_zoned).view(element).reshape(extents)
