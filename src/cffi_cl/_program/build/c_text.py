"""Every regular expression over OpenCL C. What they find is a guess: no preprocessor has run."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping

PADDING = "cffi_cl_padding"

_HEADER = r'"[^"\n]+"|<[^>\n]+>'
_COMMENT_OR_STRING = r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""


def clean(text: str) -> str:
    if "\0" in text:
        raise ValueError("the source holds a NUL character, as UTF-16 read as UTF-8 does")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def without_comments(text: str) -> str:
    joined = text.replace("\\\n", "")
    return re.sub(_COMMENT_OR_STRING, lambda found: found[1] or " ", joined, flags=re.DOTALL)


def included(text: str, macros: str) -> tuple[list[str], bool]:
    """The headers that it may include, in their quotes or brackets, and whether that is all."""
    if "include" not in text and "\\\n" not in text:
        return [], True
    code = without_comments(text)
    targets = re.findall(r"(?m)^\s*(?:#|%:)\s*include\s*(.*)", code)
    headers = [found[0] for target in targets if (found := re.match(_HEADER, target))]
    if len(headers) == len(targets):
        return headers, "__has_include" not in code
    return headers + re.findall(rf"(?m)^\s*#\s*define\s+\w+\s+({_HEADER})", macros + code), False


def with_paths(text: str, paths: Mapping[str, str]) -> str:
    """The text, with other paths for some of the names that it includes or defines."""

    def directive(found: re.Match[str]) -> str:
        name = found[2][1:-1]
        path = paths.get(name) or paths.get(posixpath.normpath(name.replace("\\", "/")))
        return f'{found[1]}"{path}"' if path else found[0]

    start = r"(?:#|%:)[ \t]*(?:include|define[ \t]+\w+)[ \t]*"
    return re.sub(f"({start})({_HEADER})", directive, text) if paths else text


def check_define(macro: object, body: str) -> None:
    name = r"[A-Za-z_]\w*(\([\w\s,.]*\))?"
    if not isinstance(macro, str) or not re.fullmatch(name, macro, re.ASCII) or "\n" in macro:
        raise ValueError(f"{macro!r} is not the name of a macro")
    runs_on = body.rstrip().endswith(("\\", "??/")) or re.search(r"[\n\r\0]", body)
    if runs_on or "/*" in re.sub(_COMMENT_OR_STRING, "", body):
        raise ValueError(f"the value of {macro} must end on its own line, and {body!r} does not")


def padded(text: str, code: str) -> tuple[str, str]:
    """Macros and text that give each kernel without parameters one, which signatures leave out."""
    macros, code = "", re.sub(r"(?m)^\s*#.*", ";", code)
    empty = r"\s*\(\s*(?:void\s*)?\)"
    for name in dict.fromkeys(re.findall(rf"kernel\b[^;{{}}]*?\bvoid\s+(\w+){empty}", code)):
        declaration = rf"\bvoid\s+{name}{empty}"
        if len(re.findall(rf"\b{name}\s*\(", code)) == len(re.findall(declaration, code)):
            macros += f"#define {name}(...) {name}(int {PADDING})\n"
        else:  # Another kernel calls it.
            macros += f"#define {name}() {name}(0)\n"
            text = re.sub(declaration, f"void ({name})(int {PADDING})", text)
    return macros, text


def has_union(code: str) -> bool:
    return bool(re.search(r"\bunion\b", code))


def image_types_named(code: str, alias: str) -> set[str]:
    return set(re.findall(rf"\b(image\dd\w*_t)\s+{re.escape(alias)}\s*;", code))


def body_of(code: str, kernel: str) -> str:
    """The text between a kernel's braces, if it is written out exactly once."""
    heads = list(re.finditer(rf"\b{re.escape(kernel)}\s*\([^;{{}}]*\)\s*\{{", code))
    depth = 1
    for brace in re.compile(r"[{}]").finditer(code, heads[0].end()) if len(heads) == 1 else ():
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return code[heads[0].end() : brace.end()]
    return ""


def sampled_as(code: str, kernel: str, name: str) -> str:
    """The one `read_image` or `write_image` suffix that the source uses on an image, if any.

    No query tells, and the wrong one for the image's format gives undefined numbers.
    """
    call = r"\b(?:read|write)_image(f|h|i|ui)\b"
    body = body_of(code, kernel)
    used = re.findall(rf"{call}\s*\(\s*{re.escape(name)}\s*,", body)
    asked = re.findall(rf"\bget_image_\w+\s*\(\s*{re.escape(name)}\s*\)", body)
    if asked and len(asked) == len(re.findall(rf"\b{re.escape(name)}\b", body)):
        return ""  # Only its size or format is looked at.
    suffixes = {suffix.replace("h", "f") for suffix in used or re.findall(call, code)}
    is_certain = len(suffixes) == 1 and (used or "##" not in code)
    return suffixes.pop() if is_certain else ""
