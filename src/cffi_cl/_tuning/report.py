"""What a search shows: a line while it runs, and a table afterwards."""

from __future__ import annotations

import collections
import math
import shutil
import sys

from cffi_cl._process import notebooks
from cffi_cl._tuning.search import Search, Trial, baseline_of, median_of
from cffi_cl._tuning.space import axes_of
from cffi_cl._tuning.timing import in_time_units

_FEW_ROWS = 8


class Progress:
    """One line that is written over. By default a pipe or a file gets none of it."""

    def __init__(self, name: str, is_wanted: bool | None) -> None:
        in_notebook = notebooks.shell() is not None
        self._stream = sys.stdout if in_notebook else sys.stderr  # There, stderr means trouble.
        is_watched = in_notebook or bool(self._stream and self._stream.isatty())
        self._is_shown = is_watched if is_wanted is None else is_wanted
        self._name, self._width = name, 0

    def show(self, search: Search) -> None:
        line = f"tuning {self._name}: {search.tried} of {len(search.trials)} settings"
        line += f" in {search.elapsed:.0f} s"
        if search.leader:
            line += f", best {in_time_units(median_of(search.leader))}"
        self._write(line[: shutil.get_terminal_size().columns - 1])

    def clear(self) -> None:
        self._write("", end="\r")

    def _write(self, line: str, end: str = "") -> None:
        if self._is_shown:
            print(f"\r{line:{self._width}}", end=end, file=self._stream, flush=True)
            self._width = len(line)


def gain_of(trial: Trial, baseline: Trial) -> float:
    own, base = median_of(trial), median_of(baseline)
    return base / own if own else 1.0  # A coarse clock gives 0 for a short kernel.


def summary(trials: list[Trial]) -> str:
    """A table of the fastest few, the baseline, and a few of the wrong and the skipped."""
    return table(trials, _FEW_ROWS)


def table(trials: list[Trial], most: float = math.inf) -> str:
    """Those that were tried, best first, with at `most` so many of a kind."""
    baseline = baseline_of(trials) if any(trial.timing for trial in trials) else None
    tried = [trial for trial in trials if trial.status != "untried"]
    rows = [[*trials[0].setting.defines, "local size", "time", "spread", "runs", "gain", ""]]
    counts = collections.Counter[str]()
    for trial in sorted(tried, key=lambda trial: (trial.status != "best", median_of(trial))):
        counts[kind := "timed" if trial.timing else trial.status] += 1
        if counts[kind] > most and trial is not baseline:
            continue
        size = "x".join(map(str, axes_of(trial.setting.local_size))) or "default"
        figures = [""] * 4
        if baseline and (timing := trial.timing):
            spread = in_time_units(timing.spread) if len(timing.times) > 1 else ""
            gain = f"{gain_of(trial, baseline):.2f}x"
            figures = [in_time_units(timing.median), spread, str(len(timing.times)), gain]
        notes = [] if trial.status == "timed" else [str(trial.status)]
        note = ", ".join([*notes, "baseline"] if trial is baseline else notes)
        note += f": {trial.reason}" if trial.reason else ""
        rows.append([*map(str, trial.setting.defines.values()), size, *figures, note])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in rows]
    if hidden := len(tried) - len(rows[1:]):
        totals = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        lines.append(f"{hidden} more {'is' if hidden == 1 else 'are'} not shown. In all: {totals}.")
    if untried := len(trials) - len(tried):
        lines.append(f"{untried} of {len(trials)} settings were not tried in the time allowed.")
    return "\n".join(lines)
