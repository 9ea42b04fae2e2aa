"""Turns a compiler's log into errors and warnings that show the user's own lines."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from cffi_cl._driver import quirks
from cffi_cl._program.build.source import Source
from cffi_cl.errors import BuildError, CompilerWarning

_LOCATION = re.compile(
    r"(?:(?P<early>(?:fatal )?error|warning): )?(?P<file>.+?):(?P<line>\d+):(?P<column>\d+)"
    r"(?: <Spelling=.*?>)?: (?P<rest>.*)"
)
_NOISE = re.compile(
    r"Device .* failed to build the program|Compilation (started|failed)$"
    r"|\d+ (error|warning)s? .*generated"
    f"|{quirks.COMPILER_NOISE}"
)
_SHOWN: dict[str, dict[Any, Any]] = {}
"""By file, what Python has shown. It keeps such a record for each module, to warn only once."""


def build_error(log: str, source: Source | None, status: int, function: str) -> BuildError:
    lines = readable(log, source)
    name = source.name if source else "the program"
    verb = "link" if function == "clLinkProgram" else "build"
    message = "\n".join([f"{name} did not {verb}:", *(lines or ["the driver gave no reason"])])
    error = BuildError(message, code=status, function=function)
    error.log = log
    return error


class _Message(NamedTuple):
    """A line of the log that names a place."""

    file: str
    number: int
    column: int
    text: str
    """It starts with the severity."""
    quoted: str
    """The line that it is about, if that is the user's, and else empty."""
    is_quoted_next: bool
    """Whether the log goes on to show that line itself."""


def readable(log: str, source: Source | None) -> list[str]:
    result = []
    for item in _parsed(log, source):
        if isinstance(item, str):
            result.append(item)
            continue
        result.append(f"{item.file}:{item.number}:{item.column}: {item.text}")
        if item.quoted and not item.is_quoted_next:
            indent = re.sub(r"[^\t]", " ", item.quoted[: item.column - 1])
            result += [f"    {item.quoted}", f"    {indent}^"]
        # Such as the no-break spaces of code that was copied from a web page.
        if unseen := [c for c in item.quoted if not (c.isprintable() or c in "\t\r")]:
            result.append(
                f"    Line {item.number} holds the invisible character U+{ord(unseen[0]):04X}."
            )
    return result


def warn_of(log: str, source: Source) -> None:
    """Issue a `CompilerWarning` for each warning about a line that the user wrote."""
    if "warning" not in log or "-w" in source.options:  # Not every driver heeds the option.
        return
    found: dict[tuple[str, str, int], None] = {}
    for item in _parsed(log, source):
        if isinstance(item, str) or not item.quoted or not item.text.startswith("warning: "):
            continue
        if not re.search(quirks.IDLE_WARNINGS, item.text):
            # Python itself shows the line of a file.
            line = "" if os.path.isfile(item.file) else f"\n  {item.quoted.strip()}"
            found[item.text.removeprefix("warning: ") + line, item.file, item.number] = None
    for text, file, number in found:
        shown = _SHOWN.setdefault(file, {})
        warnings.warn_explicit(text, CompilerWarning, file, number, registry=shown)


def _parsed(log: str, source: Source | None) -> Iterator[_Message | str]:
    lines = [line for line in log.splitlines() if line.strip() and not _NOISE.match(line)]
    said = set()
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        found = _LOCATION.fullmatch(line)
        if not found or not source:
            yield line
            continue
        file, number, column = found["file"], int(found["line"]), int(found["column"])
        text = source.text_of(file)
        if file == quirks.SIMULATOR_SOURCE:
            file = source.label
        elif text is None and re.search(r"tempfile_\w+\.cl$|^<kernel>$|^\d+$", file):
            # The driver ignored the #line, and counted the defines too.
            file, text, number = source.label, source.text, number - source.prelude.count("\n")
        numbered = (text or "").split("\n")
        # NVIDIA quotes the right line, under a number that may be a little off.
        same = [n for n, own in enumerate(numbered, 1) if own.strip() and own == following]
        number = min([(abs(n - number), n) for n in same], default=(0, number))[1]
        severity = f"{found['early']}: " if found["early"] else ""
        quoted = numbered[number - 1] if 0 < number <= len(numbered) else ""
        message = _Message(
            file, number, column, severity + found["rest"], quoted, quoted.strip() in following
        )
        if not (severity and message[:4] in said):  # PoCL preprocesses twice.
            said.add(message[:4])
            yield message
