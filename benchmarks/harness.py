"""Times contenders in alternating rounds, and prints each row with its ratios."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyopencl as peer
import pyopencl.tools

import cffi_cl as cl

OURS = "cffi_cl"
PEER = "PyOpenCL"
PEER_BEST = "PyOpenCL best"
FLOOR = "C"

Contender = Callable[[int], object]
"""Does the work that many times and finishes its queue. It may return its own time in seconds."""


def repeated(action: Callable[[], object], finish: Callable[[], object] = int) -> Contender:
    def run(count: int) -> None:
        for _ in range(count):
            action()
        finish()

    return run


@dataclass
class Row:
    name: str
    seconds: dict[str, float]
    targets: Mapping[str, float]

    def ratio(self, rival: str) -> float:
        return self.seconds[rival] / self.seconds[OURS]

    def __str__(self) -> str:
        cells = [f"{self.name:46}{_time(self.seconds[OURS]):>10}"]
        for rival in list(self.seconds)[1:]:
            cell = f"{rival} {_time(self.seconds[rival])} = {self.ratio(rival):.2f}x"
            if target := self.targets.get(rival):
                cell += f" ({'target' if self.ratio(rival) >= target else 'MISSES'} {target:.3g})"
            cells.append(cell)
        return " | ".join(cells)


@dataclass
class Bench:
    """Both libraries on one device, each with a context and queue of its own."""

    queue: cl.Queue
    rounds: int
    round_seconds: float
    only: str = ""
    kernels: str = ""
    rows: list[Row] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.context = self.queue.context
        self.device = self.queue.device
        self.is_gpu = self.device.kind == "gpu"
        self.peer_context = peer.Context([peer.Device.from_int_ptr(self.device.int_ptr)])
        self.peer_queue = peer.CommandQueue(self.peer_context)
        self.cupy = _cupy() if "NVIDIA" in self.device.vendor else None

    def new_peer_pool(self) -> Any:
        return pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(self.peer_queue))

    def wants(self, name: str) -> bool:
        return bool(re.search(self.only, name))

    def compare(
        self,
        name: str,
        contenders: Mapping[str, Contender | None],
        targets: Mapping[str, float] = {},
    ) -> None:
        """A ratio is the rival's median time over ours."""
        if not self.wants(name):
            if ours := contenders[OURS]:
                ours(1)  # The suite goes on to check its result.
            return
        present = {who: contender for who, contender in contenders.items() if contender}
        counts = {who: self._calibrate(contender) for who, contender in present.items()}
        times: dict[str, list[float]] = {who: [] for who in present}
        for _ in range(self.rounds):
            for who, contender in present.items():
                times[who].append(_timed(contender, counts[who]) / counts[who])
        self.rows.append(Row(name, {w: statistics.median(t) for w, t in times.items()}, targets))
        print(self.rows[-1], flush=True)

    def _calibrate(self, contender: Contender) -> int:
        _timed(contender, 1)
        count = 1
        while (seconds := _timed(contender, count)) < self.round_seconds / 4:
            count *= 4
        return max(1, round(count * self.round_seconds / seconds))


def _timed(contender: Contender, count: int) -> float:
    start = time.perf_counter()
    own = contender(count)
    return own if isinstance(own, float) else time.perf_counter() - start


def _time(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def _cupy() -> Any:
    try:
        import cupy
    except ImportError:
        return None
    return cupy
