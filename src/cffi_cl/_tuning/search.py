"""Decides which settings to try, and how long to time each. It knows no device."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

import numpy as np

from cffi_cl._tuning.space import Setting, positions_of
from cffi_cl._tuning.timing import Timing

TrialStatus: TypeAlias = Literal["best", "timed", "dropped", "wrong", "skipped", "untried"]

_STAGES = ((1, 3.0), (2, 1.3), (6, math.inf))
"""How many runs to add, and how many times slower than the leader a setting may then be."""
_HEATS, _FINALISTS, _FINAL_ROUNDS, _FINAL_RUNS = 4, 3, 5, 3
_SEARCH_SHARE = 0.85
"""Of the budget. The rest is for the final."""


@dataclasses.dataclass(eq=False)
class Trial:
    """What became of one setting in a search."""

    setting: Setting
    status: TrialStatus = "untried"
    """`"dropped"` is for one that was too slow to time further, and `"wrong"` for other results.
    One that does not build or fit is `"skipped"`."""
    reason: str = ""
    """Why it is wrong or skipped."""
    timing: Timing | None = None


class Unfit(Exception):
    """A setting cannot be used."""

    def __init__(self, status: TrialStatus, reason: str) -> None:
        super().__init__(reason)
        self.status: TrialStatus = status


class Bench(Protocol):
    def verify(self, setting: Setting) -> None:
        """Build it and run it once. This and `time` raise `Unfit`."""

    def time(self, setting: Setting, runs: int) -> list[float]: ...


def median_of(trial: Trial) -> float:
    return trial.timing.median if trial.timing else math.inf


def _fastest_of(trial: Trial) -> float:
    """Other work on the machine only adds time, so this is the best guide from a few runs."""
    return trial.timing.fastest if trial.timing else math.inf


def baseline_of(trials: list[Trial]) -> Trial:
    """The first that works, as they were listed."""
    return next(trial for trial in trials if trial.timing)


class Search:
    def __init__(
        self, settings: list[Setting], bench: Bench, seconds: float, clock: Callable[[], float]
    ) -> None:
        self.trials = [Trial(setting) for setting in settings]
        self.leader: Trial | None = None
        self.tried = 0
        self._bench, self._seconds, self._clock = bench, seconds, clock
        self._start = clock()
        self._points = positions_of(settings)
        self._gaps = np.full(len(settings), math.inf)
        """From each setting to the nearest that was tried; negative if it was tried itself."""

    @property
    def elapsed(self) -> float:
        return self._clock() - self._start

    def run(self, on_step: Callable[[Search], object]) -> None:
        while self.tried < len(self.trials) and self._has_time_for_another():
            on_step(self)
            index = self._next()
            self._try(self.trials[index])
            self._gaps = np.minimum(self._gaps, self._distances_from(index))
            self._gaps[index] = -1
            self.tried += 1
        self._hold_final()

    def _has_time_for_another(self) -> bool:
        if not self.tried:
            return True
        return self.elapsed * (1 + 1 / self.tried) <= _SEARCH_SHARE * self._seconds

    def _distances_from(self, index: int) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
        return np.asarray(np.abs(self._points - self._points[index]).sum(axis=1))

    def _next(self) -> int:
        """After the baseline, by turns the most unlike those tried and the most like the leader."""
        if self.leader is None:
            return self.tried
        if self.tried % 2:
            return int(self._gaps.argmax())
        distances = self._distances_from(self.trials.index(self.leader))
        return int(np.where(self._gaps < 0, math.inf, distances).argmin())

    def _try(self, trial: Trial) -> None:
        leading = _fastest_of(self.leader) if self.leader else math.inf
        times: list[float] = []
        try:
            self._bench.verify(trial.setting)
            trial.status = "timed"
            for runs, margin in _STAGES:
                if times and self.elapsed + runs * min(times) > self._seconds:
                    break
                times += self._bench.time(trial.setting, runs)
                if min(times) > margin * leading:
                    trial.status = "dropped"
                    break
        except Unfit as unfit:
            trial.status, trial.reason = unfit.status, str(unfit)
            return
        trial.timing = Timing(times)
        if trial.timing.fastest < leading:
            self.leader = trial

    def _hold_final(self) -> None:
        """Time the best few again. If they are slower this time, the next best get their turn."""
        if self.leader is None:
            return
        waiting = sorted((t for t in self.trials if t.status == "timed"), key=_fastest_of)
        baseline = baseline_of(self.trials)
        for _ in range(_HEATS):
            heat = list(dict.fromkeys([self.leader, *waiting[:_FINALISTS], baseline]))
            self._time_in_turns(heat)
            self.leader = min(heat, key=median_of)
            mark = median_of(self.leader)
            waiting = [trial for trial in waiting if trial not in heat and median_of(trial) < mark]
            if not waiting:
                break
        self.leader.status = "best"

    def _time_in_turns(self, heat: list[Trial]) -> None:
        """So that a passing load on the machine hits them alike."""
        times: list[list[float]] = [[] for _ in heat]
        cost = _FINAL_RUNS * sum(map(median_of, heat))
        for _ in range(_FINAL_ROUNDS):
            if (before := self.elapsed) + cost > self._seconds:
                return
            for trial, own in zip(heat, times, strict=True):
                own += self._bench.time(trial.setting, _FINAL_RUNS)
                trial.status, trial.timing = "timed", Timing(own)
            cost = self.elapsed - before
