"""Runs the C preprocessor over the headers, with no C toolchain and no system header."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pcpp

from codegen.model import InputError, Place

HEADERS = ("cl.h", "cl_platform.h", "cl_ext.h", "cl_gl.h", "cl_egl.h", "cl_icd.h")
STUBS = Path(__file__).parent.parent / "cl_headers" / "stubs"

# CL_TARGET_OPENCL_VERSION stays undefined, so that the headers choose their newest.
DEFINES = (
    # Without C11 the anonymous unions vanish, and cl_image_desc.mem_object with them.
    "__STDC_VERSION__ 201112L",
    "CL_ENABLE_BETA_EXTENSIONS 1",
    "CL_USE_DEPRECATED_OPENCL_1_0_APIS 1",
)


@dataclass(frozen=True)
class Macro:
    name: str
    expansion: str
    place: Place


@dataclass(frozen=True)
class Preprocessed:
    text: str
    macros: dict[str, Macro]
    """The `CL_*` macros that stand for a value."""


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def on_error(self, file: str, line: int, msg: str) -> None:
        raise Place(Path(file), line).error(msg)

    def on_file_open(self, is_system_include: bool, includepath: str) -> io.StringIO:
        return io.StringIO(read_header(Path(includepath)))

    def on_directive_unknown(self, directive: Any, tokens: Any, *_: object) -> bool:
        if directive.value not in ("pragma", "warning"):
            text = "".join(token.value for token in tokens).strip()
            self.on_error(directive.source, directive.lineno, f"#{directive.value} {text}")
        return True


def read_header(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def preprocess(folder: Path, pointer_bits: int) -> Preprocessed:
    """Preprocess the headers in `folder/CL` as a compiler with such pointers would."""
    for name in HEADERS:
        if not (folder / "CL" / name).is_file():
            raise InputError(f"{folder / 'CL' / name} is missing; `make headers` gets the pin")
    cpp = _Preprocessor()
    cpp.rewrite_paths = []
    cpp.add_path(str(STUBS))
    cpp.add_path(str(folder))
    for definition in (*DEFINES, f"POINTER_BITS {pointer_bits}"):
        cpp.define(definition)
    cpp.parse("".join(f"#include <CL/{name}>\n" for name in HEADERS), "<headers>")
    text = _with_line_marks(cpp)

    macros = {}
    for name, macro in list(cpp.macros.items()):
        if not name.startswith("CL_") or macro.arglist is not None or not macro.source:
            continue
        if any(token.value in ("__LINE__", "__FILE__") for token in macro.value):
            continue
        expansion = "".join(token.value for token in cpp.expand_macros(cpp.tokenize(name)))
        if expansion.strip():
            place = Place(Path(macro.source), macro.lineno)
            macros[name] = Macro(name, re.sub(r"\s+", " ", expansion).strip(), place)
    return Preprocessed(text, macros)


def _with_line_marks(cpp: _Preprocessor) -> str:
    """The output, with a `#line` before each line, so that every node knows its place."""
    pieces = []
    at_line_start = True
    while token := cpp.token():
        if not token.value.strip():
            at_line_start = at_line_start or "\n" in token.value
            pieces.append(" ")
            continue
        if at_line_start:
            pieces.append(f'\n#line {token.lineno} "{Path(token.source).as_posix()}"\n')
            at_line_start = False
        pieces.append(token.value)
    return "".join(pieces)
