"""Memory between guard zones, for a context whose launches are checked."""

import weakref

from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.ndarrays import HostArray
from cffi_cl._memory.storage import ZONE_BYTES

LEAST_ZONED_BYTES = 4 * ZONE_BYTES
"""A smaller buffer costs less to copy for each launch than to keep between zones."""

ZONED: weakref.WeakValueDictionary[int, HostArray] = weakref.WeakValueDictionary()
"""By address, the arrays from `zoned_block`."""

_LEAST_ROOM, _MOST_ROOM = 1 << 20, 32 << 20


def room_after(nbytes: int) -> int:
    """Unused bytes behind the last zone, so that a longer overrun still damages nothing."""
    return min(max(8 * nbytes, _LEAST_ROOM), _MOST_ROOM)


def zoned_block(nbytes: int) -> HostArray:
    """Bytes of the host's with a zone on each side."""
    whole = ndarrays.aligned_empty(nbytes + 2 * ZONE_BYTES + room_after(nbytes), ndarrays.BYTE)
    block = whole[ZONE_BYTES : ZONE_BYTES + nbytes]
    ZONED[block.ctypes.data] = block
    return block
