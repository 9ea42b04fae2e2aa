"""`tune`, and the launch that it returns."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from cffi_cl._program.kernel import Kernel, Size
from cffi_cl._program.launch.bound import BoundLaunch
from cffi_cl._runtime.queue import Queue, submitter_of
from cffi_cl._tuning import remembered, report
from cffi_cl._tuning.bench import Criteria, DeviceBench
from cffi_cl._tuning.search import Search, Trial, Unfit, baseline_of
from cffi_cl._tuning.space import Setting, settings_of
from cffi_cl._tuning.timing import Timing, check_budget, check_queue
from cffi_cl._tuning.variants import Variants

if TYPE_CHECKING:
    from numpy.typing import NDArray

LocalSizes: TypeAlias = Size | Iterable[Size | None] | None


class TunedLaunch(BoundLaunch):
    """What `tune` gives: the fastest launch, bound to its arguments. It prints a short table."""

    def __init__(self, variants: Variants, trials: list[Trial], is_remembered: bool) -> None:
        best = _best_of(trials)
        assert best.timing is not None
        super().__init__(variants.launch_for(best.setting)[0]._binding)
        self.setting: Setting = best.setting
        self.kernel: Kernel = variants.kernel_for(best.setting)
        """Built with the best defines, to launch on other arguments."""
        self.global_size: Size = variants.global_size_for(best.setting)
        self.local_size: Size | None = best.setting.local_size
        self.timing: Timing = best.timing
        self.gain: float = report.gain_of(best, baseline_of(trials))
        """How many times as fast it is as the baseline, the first listed setting that works."""
        self.trials: list[Trial] = trials
        """One for each setting, as they were listed."""
        self.is_remembered: bool = is_remembered
        """Whether the choice and the times come from an earlier search."""
        self._device_name = variants.device.name

    def table(self) -> str:
        """Each setting that was tried, with its time or the reason why it has none."""
        return report.table(self.trials)

    def __repr__(self) -> str:
        origin = ", remembered from an earlier search" if self.is_remembered else ""
        return f"{self.kernel.name} on {self._device_name}{origin}\n{report.summary(self.trials)}"


def tune(
    kernel: Kernel,
    queue: Queue,
    /,
    *args: object,
    global_size: Size | Callable[[Setting], Size],
    local_size: LocalSizes | Callable[[Setting], LocalSizes] = None,
    global_offset: Size | Callable[[Setting], Size] | None = None,
    defines: Mapping[str, Iterable[object]] | None = None,
    where: Callable[[Setting], object] | None = None,
    pad: bool = False,
    reference: object = None,
    accept: Callable[[dict[str, NDArray[Any]]], object] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seconds: float = 10.0,
    cache: bool = True,
    progress: bool | None = None,
    **named: object,
) -> TunedLaunch:
    """Find the local size and defines with which a kernel is fastest, and still right.

    Each setting is built, run, checked and timed. Afterwards the arguments hold what they held
    before, so call the result to get the kernel's. Raises `ValueError` if no setting works.

    Parameters
    ----------
    kernel, queue
        The kernel, built with any defines that work, and a queue of the device to tune for.
    *args, **named, global_size, global_offset
        As in a launch. Each may also be a function that is given the `Setting`.
    local_size
        A list of sizes to try, in which None is the driver's choice. A tuple is one size. A
        function is given the defines, and returns a size or a list. By default: the driver's
        choice, and divisors of the global size at or near the powers of two.
    defines
        For each macro, a list of values to try.
    where
        A function that says whether a `Setting` may be tried.
    pad
        Round the global size up to whole work-groups. The kernel must skip the extra work-items.
    reference
        The right results, as a dict of arrays by parameter name, or one array if the kernel can
        write only one argument. By default, those of the first listed setting that runs.
    accept
        A function that says whether results are right, given such a dict. With it, they are
        compared only with a `reference` that you give.
    rtol, atol
        As in `numpy.isclose`, for real and complex results. By default `rtol` is 1e-2 for `half`,
        1e-4 for `float` and 1e-9 for `double`, and `atol` is `rtol` times the median magnitude.
    seconds
        The time budget. A build or a run that has begun is not cut short.
    cache
        Whether to use and keep the choice for this device, source, search and problem size.
    progress
        Whether to show a line of progress. By default, only on a terminal or in a notebook.

    Examples
    --------
    >>> source = "kernel void add(global int *x) { x[get_global_id(0)] += 1; }"
    >>> x = cl.Buffer.copy_of(queue.context, np.zeros(1024, np.int32))
    >>> best = cl.tune(cl.Program(queue.context, source)["add"], queue, x, global_size=1024)
    >>> best(queue)
    >>> x.read(queue, count=3)
    array([1, 1, 1], dtype=int32)
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(
            f'tune() first takes a kernel, program["name"], not {type(kernel).__name__}'
        )
    check_queue(queue)
    device = submitter_of(queue, kernel._state, "kernel").device
    check_budget(seconds)
    arguments = kernel._launcher.arranged(args, named)
    variants = Variants(kernel, device, arguments, global_size, global_offset, pad)
    sizes = variants.default_local_sizes if local_size is None else local_size
    settings = settings_of(defines or {}, sizes, where)
    criteria = Criteria(reference, accept, rtol, atol)
    bench = DeviceBench(variants, queue, criteria)
    # The checker must see every setting run, and it distorts their times.
    uses_cache = cache and not kernel._state.check_mode
    entry = remembered.entry_for(variants, settings, criteria) if uses_cache else None
    if entry and (trials := remembered.load(entry, settings, seconds)):
        with contextlib.suppress(Unfit):
            if criteria.are_given:  # They may be other ones than last time.
                bench.verify(_best_of(trials).setting)
            return TunedLaunch(variants, trials, is_remembered=True)
    search = Search(settings, bench, seconds, time.perf_counter)
    line = report.Progress(kernel.name, progress)
    try:
        search.run(line.show)
    finally:
        line.clear()
    if search.leader is None:
        raise ValueError(f"no setting of {kernel.name}() works:\n{report.summary(search.trials)}")
    if bench.unchanged:
        warnings.warn(
            f"{kernel.name}() left {', '.join(bench.unchanged)} unchanged, so a setting that skips "
            "work would pass for right. If it has run before, clear its results before you tune it",
            stacklevel=2,
        )
    elif entry:
        remembered.store(entry, search.trials, seconds)
    return TunedLaunch(variants, search.trials, is_remembered=False)


def _best_of(trials: list[Trial]) -> Trial:
    return next(trial for trial in trials if trial.status == "best")
