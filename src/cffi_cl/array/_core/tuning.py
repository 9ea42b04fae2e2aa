"""How work is cut up on each kind of device.

A GPU wants neighbouring work-items on neighbouring elements. A CPU wants one work-item to loop
over a long run, unless its compiler vectorises across work-items and not along loops.
"""

from __future__ import annotations

from typing import NamedTuple

from cffi_cl._driver import quirks
from cffi_cl._memory.host.dtypes import DType
from cffi_cl._runtime.device import Device
from cffi_cl.array._core.dtypes import INT32, INT64, MOST_OPERANDS, Rules
from cffi_cl.errors import UnsupportedError

_OWN_PARAMETERS = 20
"""What a kernel may need besides a pointer and an offset for each operand."""


class Tuning(NamedTuple):
    is_cpu: bool
    maps_in_loops: bool
    group: int
    """The work-items in a work-group, where they work together: a power of two."""
    local_bytes: int
    most_parameters: int
    """Of a kernel, at 8 bytes each."""
    rules: Rules

    @classmethod
    def of(cls, device: Device) -> Tuning:
        is_cpu = device.kind == "cpu"
        in_loops = is_cpu and quirks.VECTORISES_WORK_ITEMS not in device.quirks
        most = min(device.max_work_group_size, *device.max_work_item_sizes[:2], 256)
        most = 256 if in_loops else most  # Each of its groups is one work-item.
        group = 1 << most.bit_length() - 1
        parameters = device.max_parameter_size // 8
        rules = Rules(
            has_fp64="cl_khr_fp64" in device.extensions,
            has_int64=device.profile == "FULL_PROFILE" or "cles_khr_int64" in device.extensions,
            most_operands=max(3, min((parameters - _OWN_PARAMETERS) // 2, MOST_OPERANDS)),
        )
        return cls(is_cpu, in_loops, group, min(device.local_mem_size, 32 << 10), parameters, rules)

    @property
    def operand_places(self) -> int:
        """The parameters that are left for a kernel's numbers, and for its arrays at two each."""
        return self.most_parameters - _OWN_PARAMETERS

    def index_type(self, reach: int) -> DType:
        """A GPU's 32-bit arithmetic is faster. The margin is for sums that overshoot an edge."""
        if reach < 2**30:
            return self.rules.integer if self.is_cpu else INT32
        if not self.rules.has_int64:
            raise UnsupportedError(
                "an operation over 2**30 elements needs 64-bit integers, which this device does "
                "not have (cles_khr_int64). Work on slices."
            )
        return INT64
