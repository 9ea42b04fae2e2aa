"""How work is cut up on each kind of device.

A GPU wants neighbouring work-items on neighbouring elements. A CPU wants one work-item to loop
over a long run, unless its compiler vectorises across work-items and not along loops.
"""

from __future__ import annotations

from typing import NamedTuple

from cffi_cl._driver import quirks
from cffi_cl._runtime.device import Device


class Tuning(NamedTuple):
    is_cpu: bool
    maps_in_loops: bool
    group: int
    """The work-items in a work-group, where they work together: a power of two."""
    local_bytes: int

    @classmethod
    def of(cls, device: Device) -> Tuning:
        is_cpu = device.kind == "cpu"
        in_loops = is_cpu and quirks.VECTORISES_WORK_ITEMS not in device.quirks
        most = min(device.max_work_group_size, *device.max_work_item_sizes[:2], 256)
        most = 256 if in_loops else most  # Each of its groups is one work-item.
        group = 1 << most.bit_length() - 1
        return cls(is_cpu, in_loops, group, min(device.local_mem_size, 32 << 10))

    def index_type(self, reach: int) -> str:
        """A GPU's 32-bit arithmetic is faster. The margin is for sums that overshoot an edge."""
        return "long" if self.is_cpu or reach >= 2**30 else "int"
