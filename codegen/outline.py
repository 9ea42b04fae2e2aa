"""Reads what the preprocessor throws away: headings, extension banners and version guards."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from codegen.model import Place
from codegen.preprocess import read_header

_EXTENSION = re.compile(r"(?:#define (cl_\w+) 1\s*$| ?\* (cl_\w+)( extension| \(.*\))?[ *]*$)")
_VERSION_GUARD = re.compile(r"#\s*if(?:def| defined\()\s*CL_VERSION_(\d+)_(\d+)")
_SUFFIX = re.compile(r"SUFFIX__VERSION_(\d+)_(\d+)(_DEPRECATED)?")


@dataclass(frozen=True)
class Surroundings:
    heading: str
    """The comment that the line stands under."""
    needs: str
    deprecated: bool


class Outline:
    """The surroundings of each line of a set of headers."""

    def __init__(self) -> None:
        self._lines = functools.cache(lambda path: read_header(path).splitlines())
        self._scans = functools.cache(self._scan)

    def of_constant(self, place: Place) -> Surroundings:
        return self._scans(place.path)[place.line - 1]

    def of_function(self, place: Place) -> Surroundings:
        needs = self.of_constant(place).needs
        prototype = "\n".join(self._lines(place.path)[place.line - 1 :]).partition(";")[0]
        suffix = _SUFFIX.search(prototype)
        # A deprecated function's suffix names the last version to want it, not the first.
        if suffix and not suffix[3] and needs[0].isdigit():
            needs = f"{suffix[1]}.{suffix[2]}"
        return Surroundings("", needs, bool(suffix and suffix[3]))

    def _scan(self, path: Path) -> list[Surroundings]:
        is_core = path.name == "cl.h"
        found = []
        heading = comment = ""
        # Old releases begin these headers with functions and no banner.
        extension = {"cl_gl.h": "cl_khr_gl_sharing", "cl_egl.h": "cl_khr_egl_image"}.get(path.name)
        versions = ["1.0"]
        heading_is_used = False
        for line in self._lines(path):
            if banner := _EXTENSION.match(line):
                extension, heading = banner[1] or banner[2], ""
            if comment or line.startswith("/*"):
                comment += " " + line
                if "*/" in line:
                    text, comment = comment.strip("/* "), ""
                    is_aside = "reserved" in text or (is_core and text.endswith("."))
                    if not is_aside:
                        heading, heading_is_used = "" if text == extension else text, False
            elif re.match(r"#\s*if", line):
                guard = _VERSION_GUARD.match(line)
                versions.append(f"{guard[1]}.{guard[2]}" if guard else versions[-1])
            elif re.match(r"#\s*endif", line) and len(versions) > 1:
                versions.pop()
            elif line.startswith("#define"):
                heading_is_used = True
            elif not line.strip() and heading_is_used and not is_core:
                heading = ""
            deprecated = "deprecated" in line.partition("/*")[2]
            found.append(Surroundings(heading, extension or versions[-1], deprecated))
        return found
