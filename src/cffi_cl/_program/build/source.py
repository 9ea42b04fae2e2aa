"""OpenCL C text with its options, defines and include folders, as a compiler must be given it."""

from __future__ import annotations

import contextlib
import math
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from cffi_cl._program.build import c_text

Options: TypeAlias = "str | Iterable[str] | None"
Defines: TypeAlias = "Mapping[str, object] | None"
Path: TypeAlias = "str | os.PathLike[str]"
Folders: TypeAlias = "Path | Iterable[Path]"

UNNAMED = "<source>"


class Source:
    _files: dict[str, bytes]
    """What `includes` found, by the paths that led there."""
    _cwd: list[str]
    _shadowed: dict[str, str]
    """By its name in the text, each header that the current directory has another of."""

    def __init__(
        self,
        text: str,
        name: str = UNNAMED,
        options: Options = (),
        defines: Defines = None,
        include_dirs: Folders = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(text, str):
            cure = "use Program.from_file" if isinstance(text, os.PathLike) else "decode it"
            raise TypeError(f"a program's source is a str, not {type(text).__name__}; {cure}")
        self.text = c_text.clean(text)
        self.name = name
        self.headers = {header: c_text.clean(body) for header, body in (headers or {}).items()}
        self.defines = {macro: _macro_body(value) for macro, value in (defines or {}).items()}
        folders = [include_dirs] if isinstance(include_dirs, str | os.PathLike) else include_dirs
        self.include_dirs = [os.path.abspath(folder) for folder in folders]
        self.options: list[str] = []
        self._sort_options(split_options(options))
        for macro, body in self.defines.items():
            c_text.check_define(macro, body)

    def _sort_options(self, options: list[str]) -> None:
        """Take -D and -I out: no way of quoting them works on every driver."""
        words, defines = iter(options), {}
        for word in words:
            if word.startswith(("-D", "-I")):
                value = word[2:].strip() or next(words, "")
                if word[1] == "I":
                    self.include_dirs.append(os.path.abspath(value))
                else:
                    macro, has_body, body = value.partition("=")
                    defines[macro] = body if has_body else "1"
            else:
                self.options.append(word)
        self.defines = defines | self.defines

    @cached_property
    def prelude(self) -> str:
        """The defines, and a mark that makes the compiler's messages name the user's lines."""
        return f'{self.macros}#line 1 "{self.label}"\n'

    @property
    def macros(self) -> str:
        return "".join(f"#define {macro} {body}\n" for macro, body in self.defines.items())

    @cached_property
    def label(self) -> str:
        return re.sub(r'["?\x00-\x1f\ud800-\udfff]', "_", self.name.replace("\\", "/"))

    @cached_property
    def includes(self) -> tuple[dict[str, bytes], bool]:
        """Each file that an #include may mean, with its content, and whether that is all of them.

        Conditions are ignored, and every folder's candidate counts, so this errs towards more.
        """
        found: dict[str, bytes] = {}
        self._files, self._cwd, self._shadowed = {}, [], {}
        is_complete = not any(option.startswith(("-i", "--i", "@")) for option in self.options)
        pending: list[tuple[str, list[str]]] = [
            (t, []) for t in (self.text, *self.headers.values())
        ]
        while pending:
            text, beside = pending.pop()
            targets, is_whole = c_text.included(text, self.macros)
            is_complete = is_complete and is_whole
            for target in targets:
                name, folders = target[1:-1], (*beside, *self.include_dirs, os.getcwd())
                paths = [p for f in folders if os.path.isfile(p := os.path.join(f, name))]
                is_complete = is_complete and bool(paths or name in self.headers)
                for path in paths:
                    if (real := os.path.realpath(path)) not in found:
                        with open(path, "rb") as file:
                            found[real] = file.read()
                        text = c_text.clean(found[real].decode(errors="replace"))
                        pending.append((text, [os.path.dirname(path)]))
                    self._files[os.path.abspath(path)] = found[real]
                    self._cwd = [folders[-1]]
                if len(paths) > 1 and paths[-1] == os.path.join(folders[-1], name):
                    self._note_rivals(target, beside, paths[0], paths[-1])
        return found, is_complete

    def _note_rivals(self, target: str, beside: list[str], meant: str, here: str) -> None:
        """Drivers look in the current directory, and some do so before they look anywhere else."""
        files, name = self._files, target[1:-1]
        if files[os.path.abspath(meant)] == files[os.path.abspath(here)] or name in self.headers:
            return
        if not beside:
            self._shadowed[name] = meant.replace("\\", "/")
        elif target[0] == "<" or meant != os.path.join(beside[0], name):
            raise ValueError(
                f"a header includes {target}, and drivers differ in whether that is {meant} or "
                f"{here}, in the current directory. Rename one, or build from another directory."
            )

    @cached_property
    def code(self) -> str:
        """All of its text, included files too, without comments."""
        included = [content.decode(errors="replace") for content in self.includes[0].values()]
        return c_text.without_comments(
            "\n".join([self.prelude, self.text, *self.headers.values(), *included])
        )

    @property
    def identity(self) -> str:
        """All that the build depends on, as ASCII."""
        parts = (self.prelude, self.text, self.headers, self.options, self.include_dirs)
        return ascii((*parts, self.includes[0]))

    def state(self) -> dict[str, Any]:
        """For a pickle: all of it as plain data, with the files that it includes."""
        files = self._files if self.includes[0] else {}
        own = {key: getattr(self, key) for key in ("text", "name", "options", "defines", "headers")}
        return own | {"files": files, "folders": self.include_dirs + self._cwd}

    def has_changed(self) -> bool:
        """Whether an included file is no longer as it was when it was first read."""
        return bool(vars(self).pop("includes") != self.includes)

    def for_compiler(self, prefix: str, text: str, suffix: str) -> bytes:
        found, is_complete = self.includes
        salt = ""
        if found or not is_complete:
            # NVIDIA's cache looks at this text alone, and would miss an edit to an included file.
            state = self.identity.encode() if is_complete else os.urandom(8)
            salt = f"#define CFFI_CL_INCLUDES_{zlib.crc32(state):x}_{zlib.adler32(state):x}\n"
        return f"{self.unshadowed(prefix + text)}\n\n{salt}{suffix}".encode()

    def unshadowed(self, text: str) -> str:
        """Some of its text, with whole paths for headers that the current directory has too."""
        return c_text.with_paths(text, self._shadowed) if self.includes[0] else text

    @contextlib.contextmanager
    def include_options(self) -> Iterator[dict[str, str]]:
        """Each include folder by the name to give the compiler, valid inside the block."""
        awkward = [f for f in self.include_dirs if not re.fullmatch(r"[\w/\\:.+~-]+", f, re.ASCII)]
        if not awkward or os.name != "posix":
            yield {f'"{f}"' if f in awkward else f: f for f in self.include_dirs}
            return
        import tempfile  # Slow to import, and seldom needed.

        # PoCL 3.1 splits its options at spaces, even inside quotes.
        with tempfile.TemporaryDirectory(prefix="cffi_cl-", dir="/tmp") as links:
            names = {}
            for index, folder in enumerate(self.include_dirs):
                name = os.path.join(links, f"{index}.dir") if folder in awkward else folder
                if name != folder:
                    os.symlink(folder, name)
                names[name] = folder
            yield names


def read_text(path: Path) -> str:
    try:
        with open(path, encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        raise ValueError(f"{os.fspath(path)} is not UTF-8 ({error}); save it as UTF-8") from None


def split_options(options: Options) -> list[str]:
    words: list[str] = []
    for item in [options] if isinstance(options, str) else options or ():
        if not isinstance(item, str | os.PathLike) or "\0" in os.fspath(item):
            raise TypeError(f"a build option is a str without NUL, not {item!r}")
        item = os.fspath(item)
        # A folder or a value may have bare spaces, and a folder an apostrophe.
        is_one = item.startswith(("-D", "-I")) and not re.search(r"""\s["']?--?[a-zA-Z]""", item)
        keeps_quotes = item.startswith("-D") and not isinstance(options, str)
        is_one = is_one and (keeps_quotes or not re.search(r"""(["']).*\1""", item))
        if is_one or words[-1:] in (["-D"], ["-I"]) or re.fullmatch(r"[^\s\"']+", item):
            words.append(item)
        else:
            import shlex  # Seldom needed.

            words += shlex.split(item.replace("\\", "\\\\") if os.name == "nt" else item)
    return words


def _macro_body(value: object) -> str:
    if value is None:
        return "1"
    if isinstance(value, str):
        return value
    if isinstance(value, int | np.integer | np.bool_):
        number = int(value)
        if number == -(2**63):
            return "LONG_MIN"
        return f"{number}UL" if number >= 2**63 else str(number)
    if not isinstance(value, float | np.floating):
        raise TypeError(f"a define's value is C text, a number or None, not {type(value).__name__}")
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "(-INFINITY)"
    return repr(float(value)) + ("" if isinstance(value, float) else "f")
