"""The device's time for a launch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from time import perf_counter
from typing import TypeAlias

import numpy as np

from cffi_cl._program.kernel import Kernel
from cffi_cl._runtime.queue import Queue

Launch: TypeAlias = Callable[[Queue], object]

_FEWEST_RUNS, _MOST_RUNS = 5, 1000


class Timing:
    """What `timeit` measured. All figures are seconds of the device's time for one run."""

    def __init__(self, times: Iterable[float]) -> None:
        self.times = tuple(times)
        """Each run's, in order."""
        fastest, low, median, high = np.percentile(self.times, [0, 25, 50, 75]).tolist()
        self.fastest: float = fastest
        self.median: float = median
        self.spread: float = high - low
        """The interquartile range: the middle half of the runs lie within so much."""

    def __repr__(self) -> str:
        count = len(self.times)
        if count == 1:
            return f"{in_time_units(self.median)} (1 run)"
        return (
            f"{in_time_units(self.median)} (median of {count} runs, "
            f"spread {in_time_units(self.spread)}, fastest {in_time_units(self.fastest)})"
        )


def in_time_units(seconds: float) -> str:
    """Such as `12.5 us`."""
    rounded = float(f"{seconds:.3g}")
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if rounded >= size:
            return f"{rounded / size:g} {unit}"
    return f"{rounded * 1e9:g} ns"


def timeit(
    launch: Callable[[Queue], object],
    queue: Queue,
    *,
    repeat: int | None = None,
    warmup: int = 1,
    seconds: float = 0.2,
) -> Timing:
    """Run a launch many times, and return how long the device takes for it.

    A run's time is the sum over the commands that it puts on the queue, by the device's clock. It
    leaves out Python, and the gaps between commands. Memory keeps what the runs write.

    Parameters
    ----------
    launch
        A bound launch, a recording, or any function that takes the queue and enqueues on it.
    queue
        It need not have been made with `profiling=True`.
    repeat
        How many runs to time. By default, from 5 to 1,000: as many as fit into `seconds`.
    warmup
        How many runs go first, untimed. A driver may compile or allocate during the first.
    seconds
        About how long to measure for, unless `repeat` is given.

    Examples
    --------
    >>> x = cl.Buffer(queue.context, 1 << 20, np.float32)
    >>> timing = cl.timeit(lambda queue: x.fill(queue, 0), queue, repeat=20)
    >>> len(timing.times), timing.fastest <= timing.median
    (20, True)
    """
    if isinstance(launch, Kernel | Queue) or not callable(launch):
        raise TypeError(
            "timeit(launch, queue) takes kernel.bind(...), a recording or a function of the "
            f"queue, not a {type(launch).__name__}"
        )
    check_queue(queue)
    if warmup < 0 or (repeat is not None and repeat < 1):
        raise ValueError(f"repeat={repeat} must be at least 1, and warmup={warmup} at least 0")
    check_budget(seconds)
    for _ in range(warmup):
        launch(queue)
        queue.finish()
    if repeat is not None:
        return Timing(device_times(launch, queue, repeat))
    queue.finish()
    start, times = perf_counter(), device_times(launch, queue, 1)
    while len(times) < _MOST_RUNS:
        elapsed = perf_counter() - start
        fitting = (seconds - elapsed) * len(times) / elapsed
        # The count grows by steps, as the first runs are a poor guide to the later ones.
        more = min(max(fitting, _FEWEST_RUNS - len(times)), 4 * len(times), _MOST_RUNS - len(times))
        if more < 1:
            break
        times += device_times(launch, queue, int(more))
    return Timing(times)


def check_queue(queue: object) -> None:
    if not isinstance(queue, Queue):
        raise TypeError(f"the second argument must be a Queue, not {type(queue).__name__}")


def check_budget(seconds: float) -> None:
    if not seconds >= 0:
        raise ValueError(f"seconds={seconds} is no time budget")


def device_times(
    launch: Launch, queue: Queue, count: int, after: Callable[[], object] = int
) -> list[float]:
    """The time of each of `count` runs. `after` follows each, and is not timed."""
    submitter, bounds = queue._submitter, []
    with queue.profile() as profile:
        profiler = submitter.queue_state.profiler
        assert profiler is not None
        for _ in range(count):
            bounds.append(len(profiler.commands))
            launch(queue)
            bounds.append(len(profiler.commands))
            if not submitter.queue_state.in_order:
                queue.enqueue_barrier()
            after()
    if bounds[::2] == bounds[1::2]:
        raise ValueError(
            "the launch put no command on this queue, so there is nothing to time. "
            "For operations on an array `x`, the queue is `x.device`"
        )
    ranges = zip(bounds[::2], bounds[1::2], strict=True)
    return [sum(span.duration for span in profile.spans[start:stop]) for start, stop in ranges]
