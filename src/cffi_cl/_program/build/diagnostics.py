"""Turns a compiler's log into a message that shows the user's own lines."""

from __future__ import annotations

import re

from cffi_cl._driver import quirks
from cffi_cl._program.build.c_text import clean
from cffi_cl._program.build.source import Source
from cffi_cl.errors import BuildError

_LOCATION = re.compile(
    r"(?:(?P<early>(?:fatal )?error|warning): )?(?P<file>.+?):(?P<line>\d+):(?P<column>\d+)"
    r"(?: <Spelling=.*?>)?: (?P<rest>.*)"
)
_NOISE = re.compile(
    r"Device .* failed to build the program|Compilation (started|failed)$"
    r"|\d+ (error|warning)s? .*generated"
    f"|{quirks.COMPILER_NOISE}"
)


def build_error(log: str, source: Source | None, status: int, function: str) -> BuildError:
    lines = readable(log, source)
    name = source.name if source else "the program"
    verb = "link" if function == "clLinkProgram" else "build"
    message = "\n".join([f"{name} did not {verb}:", *(lines or ["the driver gave no reason"])])
    error = BuildError(message, code=status, function=function)
    error.log = log
    return error


def readable(log: str, source: Source | None) -> list[str]:
    lines = [line for line in log.splitlines() if line.strip() and not _NOISE.match(line)]
    result, said = [], set()
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        found = _LOCATION.fullmatch(line)
        if not found or not source:
            result.append(line)
            continue
        file, number, column = found["file"], int(found["line"]), int(found["column"])
        text = _text_of(file, source)
        if file == "input.cl":  # Oclgrind's, which is given the user's text alone.
            file, text = source.label, source.text
        elif text is None and re.search(r"tempfile_\w+\.cl$|^<kernel>$|^\d+$", file):
            # The driver ignored the #line, and counted the defines too.
            file, text, number = source.label, source.text, number - source.prelude.count("\n")
        numbered = (text or "").split("\n")
        # NVIDIA quotes the right line, under a number that may be a little off.
        same = [n for n, own in enumerate(numbered, 1) if own.strip() and own == following]
        number = min([(abs(n - number), n) for n in same], default=(0, number))[1]
        severity = f"{found['early']}: " if found["early"] else ""
        message = f"{file}:{number}:{column}: {severity}{found['rest']}"
        if severity and message in said:  # PoCL preprocesses twice.
            continue
        said.add(message)
        result.append(message)
        quoted = numbered[number - 1 : number] if number > 0 else []
        if quoted and quoted[0].strip() not in following:
            indent = re.sub(r"[^\t]", " ", quoted[0][: column - 1])
            result += [f"    {quoted[0]}", f"    {indent}^"]
        # Such as the no-break spaces of code that was copied from a web page.
        if unseen := [c for c in "".join(quoted) if not (c.isprintable() or c in "\t\r")]:
            result.append(
                f"    Line {number} holds the invisible character U+{ord(unseen[0]):04X}."
            )
    return result


def _text_of(file: str, source: Source) -> str | None:
    if file == source.label:
        return source.text
    tail = "/" + file.replace("\\", "/").removeprefix("./").lstrip("/")
    for name, text in source.headers.items():
        if tail.endswith(f"/{name}"):
            return text
    for path, content in source.includes.contents.items():
        if path.replace("\\", "/").endswith(tail):
            return clean(content.decode(errors="replace"))
    return None
