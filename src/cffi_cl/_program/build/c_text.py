"""Every regular expression over OpenCL C. What they find is a guess: no preprocessor has run."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

PADDING = "cffi_cl_padding"

_LONGEST = 4096
"""Of a directive that is read. The bound keeps scanning linear."""
_HEADER = rf'"[^"\n]{{1,{_LONGEST}}}"|<[^>\n]{{1,{_LONGEST}}}>'
# As in the compiler, a lone quote reaches to the end of its line.
_STRING = r"""\"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?"""
_MOST_EXPANSIONS = 2000
_DIRECTIVE = r"\n[ \t]*(?:#|%:)[ \t]*(?P<directive>\w*).*"
_QUALIFIERS = {"global", "constant", "local", "private", "const", "volatile", "restrict"}
_SPECIAL = r"[\[(&]|_only\b|read_write\b|\bpipe\b"
"""In a parameter that is neither a plain value nor a plain pointer."""


class Unknowable(Exception):
    """The text alone does not tell what it includes. The message says why."""


def clean(text: str) -> str:
    if "\0" in text:
        raise ValueError("the source holds a NUL character, as UTF-16 read as UTF-8 does")
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def without_comments(text: str) -> str:
    """A comment that is never closed leaves its `/*`."""

    def kept(found: re.Match[str]) -> str:
        return found[0] if found[0][0] != "/" else "/*" if found[1] else " "

    # With a literal at the start of each branch, the search is many times faster.
    pattern = rf"/(?:/[^\n]*|\*.*?\*/|(\*).*)|{_STRING}"
    return re.sub(pattern, kept, _spliced(text), flags=re.DOTALL)


def _spliced(text: str) -> str:
    if "??" in text:
        text = text.replace("??/\n", "").replace("??=", "#")
    return re.sub(r"\\[ \t]*\n", "", text)


def _operands(text: str, directive: str) -> Iterator[str]:
    """What follows each directive of a kind, also in comments, which odd text can fake."""
    for found in re.finditer(rf"{directive}\b[ \t]*", text):
        before = text[max(found.start() - 80, 0) : found.start()].rstrip(" \t\f\v")
        if not before or before.endswith(("#", "%:", "*/")):
            line = text[found.end() : found.end() + _LONGEST].partition("\n")[0]
            yield line if len(line) < _LONGEST else f"{line} /*"  # As if never closed.


@functools.lru_cache(maxsize=32)  # An application's programs share their headers.
def included(text: str) -> Sequence[str]:
    """Each header that it may include or look for, in its quotes or brackets, or as a macro."""
    text = _spliced(text)
    lines = [o for word in ("include(?:_next)?", "import", "embed") for o in _operands(text, word)]
    for found in re.finditer(rf"__has_(?:include|embed)\w*(?:[ \t]*\([ \t]*({_HEADER}))?", text):
        before = text[max(found.start() - 80, 0) : found.start()].rstrip(" \t(")
        if found[1] or not before.endswith(("defined", "ifdef", "ifndef")):
            lines.append(found[1] or found[0])
    return [f[0] if (f := re.match(_HEADER, o)) else without_comments(o).strip() for o in lines]


def is_header(operand: str) -> bool:
    return bool(re.fullmatch(_HEADER, operand))


def definitions(texts: Iterable[str]) -> dict[str, list[str]]:
    """By macro, what follows its name in each of its definitions, whatever the conditions."""
    found: dict[str, list[str]] = {}
    for line in (line for text in texts for line in _operands(_spliced(text), "define")):
        line = without_comments(line).strip().replace("%:", "#")
        if name := re.match(r"\w+|/\*", line):
            found.setdefault(name[0], []).append(line[name.end() :])
    return found


def expansions(operand: str, macros: Mapping[str, list[str]]) -> list[str]:
    """Each header that macros may make of an operand: by any definition, and in any order."""
    seen, pending = {operand}, [operand]
    while pending:
        text = pending.pop()
        is_too_much = len(seen) > _MOST_EXPANSIONS or len(text) > _LONGEST
        # Names like these are the compiler's own macros.
        is_foreign = re.search(r"/\*|\b(__|cl_khr|CL_VERSION)", re.sub(_STRING, "", text))
        if is_too_much or is_foreign or "/*" in macros:
            raise Unknowable(f"only a preprocessor can tell which file `{operand}` names")
        for word in re.finditer(rf"{_STRING}|\w+", text):
            for definition in macros.get(word[0], ()):
                new = text[: word.start()] + _expanded(word[0], definition, text[word.end() :])
                if new not in seen:
                    seen.add(new)
                    pending.append(new)
    return sorted({found[0] for text in seen if (found := re.match(_HEADER, text.strip()))})


def _expanded(name: str, definition: str, rest: str) -> str:
    """A macro's name and the text after it, with that macro replaced if it can be."""
    values: dict[str, str] = {}
    if definition.startswith("("):
        names, _, definition = definition[1:].partition(")")
        if "." in names or "/*" in names:
            return "/*"
        if not rest.lstrip().startswith("("):
            return name + rest
        arguments, depth, start = [], 0, rest.index("(") + 1
        for mark in re.finditer(rf"{_STRING}|[(),]", rest):
            depth += (mark[0] == "(") - (mark[0] == ")")
            if not depth or (depth, mark[0]) == (1, ","):
                arguments.append(rest[start : mark.start()].strip())
                start = mark.end()
            if not depth:
                break
        values, rest = dict(zip(re.findall(r"\w+", names), arguments, strict=False)), rest[start:]

    def replaced(found: re.Match[str]) -> str:
        if found[2] not in values:
            return "" if found[0].strip() == "##" else found[0]
        return f'"{values[found[2]]}"' if found[1] else values[found[2]]

    return re.sub(rf"{_STRING}|\s*##\s*|(#\s*)?(\w+)", replaced, definition.strip()) + rest


def with_paths(text: str, paths: Mapping[str, str]) -> str:
    """The text, with other paths for some of the names that it includes or defines."""

    def directive(found: re.Match[str]) -> str:
        name = found[2][1:-1]
        path = paths.get(name) or paths.get(posixpath.normpath(name.replace("\\", "/")))
        return f'{found[1]}"{path}"' if path else found[0]

    start = r"(?:#|%:)[ \t]*(?:include|import|define[ \t]+\w+)[ \t]*"
    return re.sub(f"({start})({_HEADER})", directive, text) if paths else text


def check_define(macro: object, body: str) -> None:
    name = r"[A-Za-z_]\w*(\([\w\s,.]*\))?"
    if not isinstance(macro, str) or not re.fullmatch(name, macro, re.ASCII) or "\n" in macro:
        raise ValueError(f"{macro!r} is not the name of a macro")
    runs_on = body.rstrip().endswith(("\\", "??/")) or re.search(r"[\n\r\0]", body)
    if runs_on or "/*" in re.sub(_STRING, "", without_comments(body)):
        raise ValueError(f"the value of {macro} must end on its own line, and {body!r} does not")


def padded(text: str, code: str) -> tuple[str, str]:
    """Macros and text that give each kernel without parameters one, which signatures leave out."""
    macros, code = "", re.sub(r"(?m)^[ \t]*#.*", ";", code)
    empty = r"\s*\(\s*(?:void\s*)?\)"
    for name in dict.fromkeys(re.findall(rf"kernel\b[^;{{}}]*?\bvoid\s+(\w+){empty}", code)):
        declaration = rf"\bvoid\s+{name}{empty}"
        if len(re.findall(rf"\b{name}\s*\(", code)) == len(re.findall(declaration, code)):
            macros += f"#define {name}(...) {name}(int {PADDING})\n"
        else:  # Another kernel calls it.
            macros += f"#define {name}() {name}(0)\n"
            text = re.sub(declaration, f"void ({name})(int {PADDING})", text)
    return macros, text


def has_word(code: str, word: str) -> bool:
    return word in code and bool(re.search(rf"{word}\b(?<!\w{word})", code))


def may_export_union(code: str) -> bool:
    """False only if each union is in a block that has a `return`, and so inside a function."""
    if not has_word(code, "union"):
        return False
    blocks: list[set[str]] = [set()]  # The words met in each one that is open.
    branches: list[int] = []  # How many were open at each #if.
    tokens = rf"{_DIRECTIVE}|{_STRING}|[{{}}]|<%|%>|\b(?:union|return)\b"
    for found in re.finditer(tokens, f"\n{code}"):
        token, directive = found[0], found["directive"]
        if directive is not None:
            if has_word(token, "union") or token.count("{") != token.count("}"):
                return True
            if directive.startswith("if"):
                branches.append(len(blocks))
            elif directive.startswith(("el", "endif")) and branches[-1:] != [len(blocks)]:
                return True  # Which braces pair up depends on a condition.
            elif directive == "endif":
                branches.pop()
        elif token in ("{", "<%"):
            blocks.append(set())
        elif token in ("}", "%>"):
            if len(blocks) == 1:
                return True
            if blocks.pop() == {"union"}:
                blocks[-1].add("union")
        elif token in ("union", "return"):
            blocks[-1].add(token)
    return len(blocks) > 1 or "union" in blocks[0]


def parameter_types(own: str, code: str) -> list[tuple[str, bool]]:
    """The types of its own that a text's kernels take, each with whether through a pointer.

    `own` is that text without comments. Only plain spellings outside any condition count, so each
    is very likely to exist.
    """
    found: dict[tuple[str, bool], None] = {}
    heads = rf"kernel\b[^;{{}}]{{0,200}}?\bvoid\s+\w+\s*\(([^{{}};]{{0,{_LONGEST}}})\)\s*\{{"
    for parameters in re.findall(heads, _unconditional(own)):
        for parameter in parameters.split(","):
            words = re.findall(r"\w+|\S", parameter)[:-1]
            words = [word for word in words if word.lstrip("_") not in _QUALIFIERS]
            # Other words may be macros for qualifiers.
            named = re.search(r"((?:\b(?:struct|union|enum) )?\w+)( \*[ \w]*)?$", " ".join(words))
            if named and not re.search(_SPECIAL, parameter) and parameter.count("*") < 2:
                found[named[1], bool(named[2])] = None
    declared = {name for name, _ in found if _is_declared(name, code)}
    return [item for item in found if item[0] in declared]


def _is_declared(name: str, code: str) -> bool:
    """As a type, and not as a macro."""
    pattern = name.replace(" ", r"\s+") + (r"\s*\{" if " " in name else r"\s*;")
    # Led by a literal, and not by \b, the search is many times faster.
    return any(
        not code[f.start() - 1 : f.start()].isalnum() for f in re.finditer(pattern, code)
    ) and not re.search(rf"define[ \t]+{name.split()[-1]}\b", code)


def _unconditional(code: str) -> str:
    """Without directives, and without what is under a condition other than an include guard."""
    code = re.sub(r"#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b", "#guard", f"\n{code}")
    kept, start = [], 0
    conditions: list[str] = []
    for found in re.finditer(_DIRECTIVE, f"{code}\n#"):
        if conditions.count("guard") == len(conditions):
            kept.append(code[start : found.start()])
        start, directive = found.end(), found["directive"]
        if directive.startswith(("el", "endif")):
            del conditions[-1:]
        if directive.startswith(("if", "el", "guard")):
            conditions.append(directive)
    return "".join(kept)


def image_types_named(code: str, alias: str) -> set[str]:
    return set(re.findall(rf"\b(image\dd\w*_t)\s+{re.escape(alias)}\s*;", code))


def body_of(code: str, kernel: str) -> str:
    """The text between a kernel's braces, if it is written out exactly once."""
    heads = list(re.finditer(rf"\b{re.escape(kernel)}\s*\([^;{{}}]*\)\s*\{{", code))
    return code[heads[0].end() : _block_end(code, heads[0].end())] if len(heads) == 1 else ""


def typedef_at(text: str, line: int, column: int) -> str:
    """The one name of the struct, union or enum that starts at a place; empty if it has none."""
    rest = "".join(text.split("\n", line - 1)[line - 1 :])
    code = without_comments(rest.encode()[column - 1 :].decode(errors="replace"))
    head = re.match(r"(struct|union|enum)\b[^;{}]*\{", code)
    name = head and re.match(r"\s*(\w+)\s*;", code[_block_end(code, head.end()) or len(code) :])
    return name[1] if name else ""


def _block_end(code: str, inside: int) -> int:
    """The place after a block's closing brace, or 0 if there is none."""
    depth = 1
    for brace in re.compile(r"[{}]").finditer(code, inside):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return 0
