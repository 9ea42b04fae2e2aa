"""Pipes."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np

from cffi_cl._driver.calls import NULL
from cffi_cl._generated import constants as c
from cffi_cl._generated.queries import PipeQueries
from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.host.dtypes import DType
from cffi_cl._memory.memory_object import MemoryObject, check_size
from cffi_cl._memory.storage import kind_of
from cffi_cl._runtime.context import Context, check_context

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Pipe(MemoryObject, PipeQueries, types=(c.CL_MEM_OBJECT_PIPE,)):
    """A first-in, first-out store of packets, which one kernel writes and another reads.

    Pass it for a `pipe` parameter. The host can neither read nor write it.

    Parameters
    ----------
    context
        The context of the kernels.
    max_packets
        The most packets that it holds at a time.
    dtype
        The type of a packet.

    Raises
    ------
    UnsupportedError
        If a device has no pipes, which are an optional part of OpenCL 2.0 and later.

    Examples
    --------
    >>> cl.Pipe(context, 100, np.float32).packet_size
    4
    """

    def __init__(self, context: Context, max_packets: int, dtype: DTypeLike) -> None:
        check_context(context)
        ndarrays.layout((), dtype)
        packet = np.dtype(dtype)
        for device in context.devices:
            has_pipes = device.opencl_version >= (2, 0) and device.max_pipe_args
            device.require(has_pipes, "pipes (OpenCL 2.0, optional)")
            largest = device.pipe_max_packet_size
            device.require(packet.itemsize <= largest, f"pipe packets above {largest} bytes")
        if (max_packets := operator.index(max_packets)) < 1:
            raise ValueError(f"a pipe holds at least one packet, not {max_packets}")
        check_size(context, max_packets * packet.itemsize)
        self._create(context, "clCreatePipe", (0, packet.itemsize, max_packets, NULL))
        self._hold(packet)

    def _learn(self) -> None:
        self._hold(np.dtype(f"V{self.packet_size}"))

    def _hold(self, packet: DType) -> None:
        self._store(
            kind_of(self._state.identity, "pipe", packet), self.max_packets * packet.itemsize
        )
