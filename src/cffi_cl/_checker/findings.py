"""Turns what the checks found into sentences, and those into a `KernelFault`."""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cffi_cl._checker.shadows import REPORT_WORDS, Stretch, Use
from cffi_cl._process.callers import Line
from cffi_cl.errors import KernelFault

_MOST_FINDINGS = 5


class Finding(NamedTuple):
    text: str
    """What follows the kernel's name."""
    parameter: str | None = None
    element: int | None = None
    source_line: int | None = None


def in_report(stretches: Sequence[Stretch], report: Sequence[int]) -> Iterator[Finding]:
    writers = [stretch.use for stretch in stretches if stretch.use.is_writable]
    for slot, stretch in enumerate(stretches):
        for number, region in enumerate((stretch.front, stretch.back, stretch.data)):
            at = slot * REPORT_WORDS + 2 * number
            if not report[at + 1]:
                continue
            # As bytes from the start of the argument.
            shift, use = region.start - stretch.data.start, stretch.use
            start = shift + (~report[at] & 0xFFFFFFFF) * stretch.unit
            stop = shift + report[at + 1] * stretch.unit
            if number < 2:
                reaches_edge = stop - shift == len(region) if number else start == shift
                yield _outside(use, start, stop, reaches_edge)
            elif not any(_covers(writer, use, start, stop) for writer in writers):
                text = f"wrote to {_span(use, start, stop)}, but {_names(use)} is read-only"
                yield Finding(text, use.names[0], start // use.itemsize)


def _covers(writer: Use, use: Use, start: int, stop: int) -> bool:
    return writer.storage.overlaps(0, writer.storage.nbytes, use.storage, start, stop)


def _outside(use: Use, start: int, stop: int, reaches_edge: bool) -> Finding:
    count = use.storage.nbytes // use.itemsize
    if start < 0:
        element = start // use.itemsize
        distance = f"{_elements(-element)} before the start"
    else:
        element = (stop - 1) // use.itemsize
        distance = f"{_elements(element - count + 1)} past the end"
    text = (
        f"wrote {'at least ' if reaches_edge else ''}{distance} of {_names(use)}, "
        f"which has {_elements(count)}: it changed {_span(use, start, stop)}"
    )
    return Finding(text, use.names[0], element)


def _elements(count: int) -> str:
    return "1 element" if count == 1 else f"{count} elements"


def _names(use: Use) -> str:
    others = ", ".join(f"`{name}`" for name in use.names[1:])
    return f"`{use.names[0]}`" + (f" (the same memory as {others})" if others else "")


def _span(use: Use, start: int, stop: int) -> str:
    ends = dict.fromkeys([start // use.itemsize, (stop - 1) // use.itemsize])
    return " to ".join(f"{use.names[0]}[{index}]" for index in ends)


def in_simulator_log(log: str, source_name: str) -> Iterator[Finding]:
    """One for each kind of mistake and place in the source. The log has one for each work-item."""
    seen = set()
    for entry in re.split(r"\n(?=\S)", log):
        title = re.sub(r" (memory )?address 0x\w+", " memory", entry.partition("\n")[0]).strip()
        places = re.findall(r"At line (\d+) \(column \d+\) of (.*):\n\s*(.*)", entry)
        if not title or (key := (title, *places)) in seen:
            continue
        seen.add(key)
        text = f"made a mistake: {title.replace(' at ', ' in ')}"
        if items := re.findall(r"Global\(([\d,]+)\)", entry):
            text += f", by work-item {' and '.join(f'({item})' for item in items)}"
        for line, file, code in dict.fromkeys(places):
            # That is its name for the text that it was given.
            text += f"\n  {source_name if file == 'input.cl' else file}:{line}: {code}"
        yield Finding(text, source_line=int(places[0][0]) if places else None)


def fault(
    kernel: str, findings: Sequence[Finding], launched: Line, recorded: Line | None
) -> KernelFault:
    lines = [f"kernel {kernel} {finding.text}" for finding in findings[:_MOST_FINDINGS]]
    for verb, line in (("Launched", launched), ("Recorded", recorded)):
        if line:
            code = linecache.getline(*line).strip()
            lines.append(f"{verb} at {line.file}:{line.number}" + (f": {code}" if code else ""))
    error = KernelFault("\n".join(lines))
    error.kernel, error.filename, error.lineno = kernel, *launched
    _, error.parameter, error.index, error.source_line = findings[0]
    return error
