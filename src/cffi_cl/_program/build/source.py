"""OpenCL C text with its options, defines and include folders, as a compiler must be given it."""

from __future__ import annotations

import contextlib
import math
import os
import re
import weakref
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cffi_cl._driver import quirks
from cffi_cl._program.build import c_text

Options: TypeAlias = "str | Iterable[str] | None"
Defines: TypeAlias = "Mapping[str, object] | None"
Path: TypeAlias = str | os.PathLike[str]
Folders: TypeAlias = Path | Iterable[Path]

UNNAMED = "<source>"
_INCLUDING = ("-i", "--i", "@", "-Wp,")
"""How the options start that bring in other files."""


class Includes(NamedTuple):
    contents: dict[str, bytes]
    """Of each file that an #include may mean, by its real path."""
    paths: dict[str, str]
    """Each path that led to one of them, and its real path."""
    shadowed: dict[str, str]
    """By its name in the text, each header that the current directory has another of."""
    cwd: str = ""
    """The current directory, if any file was found."""
    obstacle: str = ""
    """Why there may be others; empty if there are none."""


class Source:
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
        self.include_dirs = [absolute(folder) for folder in folders]
        self.options: list[str] = []
        self._sort_options(split_options(options))
        for macro, body in self.defines.items():
            c_text.check_define(macro, body)

    def redefined(self, defines: Mapping[str, object]) -> Source:
        """The same, with these defines in place of any of their names."""
        merged = {**self.defines, **defines}
        other = Source(self.text, self.name, (), merged, self.include_dirs, self.headers)
        other.options = list(self.options)
        return other

    def _sort_options(self, options: list[str]) -> None:
        """Take -D and -I out: no way of quoting them works on every driver."""
        words, defines = iter(options), {}
        for word in words:
            if word.startswith(("-D", "-I")):
                value = word[2:].strip() or next(words, "")
                if word[1] == "I":
                    self.include_dirs.append(absolute(value))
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
    def includes(self) -> Includes:
        """As they were at the first build."""
        return self._find_includes()

    def _find_includes(self) -> Includes:
        """Conditions are ignored, and every folder's candidate counts, so this errs towards more.

        A header that is nowhere is in a dead branch, or else the build fails.
        """
        found = Includes({}, {}, {})
        obstacles = [f"it has the option {o}" for o in self.options if o.startswith(_INCLUDING)]
        texts = [self.macros, self.text, *self.headers.values()]
        pending = {(operand, ""): None for text in texts for operand in c_text.included(text)}
        done: dict[tuple[str, str], None] = {}
        scanned = set()
        while pending:
            (target, beside), _ = pending.popitem()
            done[target, beside] = None
            new = []
            for path in self._look_for(target, beside, found, texts):
                # What a file includes depends on the folder that it was reached in.
                place = (os.path.realpath(os.path.dirname(path)), found.paths[path])
                if place not in scanned:
                    scanned.add(place)
                    texts.append(_decoded(found.contents[place[1]]))
                    new += [(t, os.path.dirname(path)) for t in c_text.included(texts[-1])]
            pending.update({item: None for item in new if item not in done})
            if not pending and (indirect := [i for i in done if not c_text.is_header(i[0])]):
                macros = c_text.definitions(texts)
                try:
                    new = [(t, at) for o, at in indirect for t in c_text.expansions(o, macros)]
                except c_text.Unknowable as error:
                    obstacles.append(str(error))
                pending.update({item: None for item in new if item not in done})
        if done and any(re.search(r"(^|\s)-[DIi]", value) for _, value in build_variables()):
            obstacles.append("the environment gives the compiler folders or macros of its own")
        cwd = os.getcwd() if found.contents else ""
        return found._replace(cwd=cwd, obstacle=obstacles[0] if obstacles else "")

    def _look_for(self, target: str, beside: str, found: Includes, texts: list[str]) -> list[str]:
        """Add a header's candidates to `found`, and return their paths."""
        if not c_text.is_header(target):
            return []
        name, cwd = target[1:-1], os.getcwd()
        places = [
            os.path.join(folder, name) for folder in (beside, *self.include_dirs, cwd) if folder
        ]
        paths = [path for path in places if os.path.isfile(path) and os.access(path, os.R_OK)]
        for path in paths:
            found.paths[path] = real = os.path.realpath(path)
            if real not in found.contents:
                with open(path, "rb") as file:
                    found.contents[real] = file.read()
        # Drivers look in the current directory, and some do so before they look anywhere else.
        if places[-1] not in paths or name in self.headers:
            return paths
        meant, here = paths[0], paths[-1]
        if found.contents[found.paths[meant]] == found.contents[found.paths[here]]:
            return paths
        if not beside:
            found.shadowed[name] = meant.replace("\\", "/")
        elif (target[0] == "<" or meant != places[0]) and any(
            target in c_text.without_comments(text) for text in texts
        ):
            raise ValueError(
                f"a header includes {target}, and drivers differ in whether that is {meant} or "
                f"{here}, in the current directory. Rename one, or build from another directory."
            )
        return paths

    @cached_property
    def own_code(self) -> str:
        """Its text without comments."""
        return c_text.without_comments(self.text)

    @cached_property
    def code(self) -> str:
        """The same, with its defines and its headers."""
        headers = [*self.headers.values(), *map(_decoded, self.includes.contents.values())]
        prelude, *others = map(c_text.without_comments, [self.prelude, *headers])
        return "\n".join([prelude, self.own_code, *others])

    def text_of(self, file: str) -> str | None:
        """That of a file which the compiler has named, if it is the user's."""
        if file in (self.label, quirks.SIMULATOR_SOURCE):
            return self.text
        tail = "/" + file.replace("\\", "/").removeprefix("./").lstrip("/")
        for name, text in self.headers.items():
            if tail.endswith(f"/{name}"):
                return text
        for path, content in self.includes.contents.items():
            if path.replace("\\", "/").endswith(tail):
                return c_text.clean(content.decode(errors="replace"))
        return None

    @property
    def identity(self) -> bytes:
        """All that the build depends on. Long texts follow their lengths, as quoting is slow."""
        contents, paths, *_ = self.includes
        texts = [self.text.encode(errors="surrogatepass"), *contents.values()]
        parts = (self.prelude, self.headers, self.options, self.include_dirs, paths, [*contents])
        return b"".join([ascii((*parts, [*map(len, texts)])).encode(), *texts])

    def state(self) -> dict[str, Any]:
        """For a pickle: all of it as plain data, with the files that it includes."""
        contents, paths, _, cwd, _ = self.includes
        # They are laid out again without links, and there `..` is the folder before it.
        files = {os.path.abspath(path): contents[real] for path, real in paths.items()}
        own = {key: getattr(self, key) for key in ("text", "name", "options", "defines", "headers")}
        return own | {"files": files, "folders": self.include_dirs + ([cwd] if cwd else [])}

    @staticmethod
    def from_state(files: dict[str, bytes], folders: list[str], **rest: Any) -> Source:
        """With the files that it includes laid out as they were, under a temporary folder."""
        if not files:
            return Source(include_dirs=folders, **rest)
        import shutil  # These are slow to import, and seldom needed.
        import tempfile

        root = tempfile.mkdtemp(prefix="cffi_cl-")

        def moved(path: str) -> str:
            return os.path.join(root, *path.replace("\\", "/").replace(":", "").split("/"))

        for folder in [*map(moved, folders), *(os.path.dirname(moved(path)) for path in files)]:
            os.makedirs(folder, exist_ok=True)
        # For what is included by its whole path.
        paths = {path.replace("\\", "/"): moved(path).replace("\\", "/") for path in files}
        rest["text"] = c_text.with_paths(rest["text"], paths)
        rest["headers"] = {
            name: c_text.with_paths(text, paths) for name, text in rest["headers"].items()
        }
        for macro, body in (defines := dict(rest["defines"])).items():
            defines[macro] = c_text.with_paths(f"#include {body}", paths).removeprefix("#include ")
        rest["defines"] = defines
        for path, content in files.items():
            with open(
                moved(path), "w", encoding="utf-8", errors="surrogateescape", newline=""
            ) as file:
                file.write(c_text.with_paths(content.decode(errors="surrogateescape"), paths))
        source = Source(include_dirs=[*map(moved, folders), *folders], **rest)
        weakref.finalize(source, shutil.rmtree, root, ignore_errors=True)
        return source

    def has_changed(self) -> bool:
        """Whether its includes would now give other text than at the first build."""
        try:
            return self._find_includes()[:2] != self.includes[:2]
        except (OSError, ValueError):
            return True

    def as_first_built(self) -> Source:
        """For a later build that must agree with the first, whatever became of the headers."""
        return Source.from_state(**self.state()) if self.has_changed() else self

    @property
    def salt(self) -> str:
        """Text that changes with the included files, for a cache that looks at the text alone."""
        if not (self.includes.contents or self.includes.obstacle):
            return ""
        state = os.urandom(8) if self.includes.obstacle else self.identity
        return f"#define CFFI_CL_INCLUDES_{zlib.crc32(state):x}_{zlib.adler32(state):x}\n"

    def unshadowed(self, text: str) -> str:
        """Some of its text, with whole paths for headers that the current directory has too."""
        return c_text.with_paths(text, self.includes.shadowed)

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


def build_variables() -> list[tuple[str, str]]:
    """The environment variables that change what a driver compiles, with their values."""
    return sorted((n, os.environ[n]) for n in os.environ if n.startswith(quirks.BUILD_VARIABLES))


def absolute(path: Path) -> str:
    """As `abspath`, except that `..` after a link leads where the operating system takes it."""
    head, dots, tail = os.fspath(path).rpartition("/..")
    if os.name != "posix" or not dots:
        return os.path.abspath(path)
    if tail[:1] not in ("", "/"):  # It only starts a name.
        return os.path.normpath(absolute(head or "/") + dots + tail)
    return os.path.normpath(os.path.realpath(head + dots).rstrip("/") + (tail or "/"))


def _decoded(content: bytes) -> str:
    return c_text.clean(content.decode(errors="surrogateescape").replace("\0", " "))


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
    if isinstance(value, np.integer):
        return _typed_integer(value)
    if isinstance(value, int | np.bool_):
        number = int(value)
        if number == -(2**63):
            return "LONG_MIN"
        return f"{number}UL" if number >= 2**63 else str(number)
    if not isinstance(value, float | np.floating):
        raise TypeError(f"a define's value is C text, a number or None, not {type(value).__name__}")
    is_double = isinstance(value, float | np.longdouble)
    if math.isfinite(value):
        return repr(float(value)) + ("" if is_double else "f")
    text = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "(-INFINITY)"
    return f"((double){text})" if is_double and isinstance(value, np.floating) else text


def _typed_integer(value: np.integer[Any]) -> str:
    """It must also work in an #if, which reads `(short)+1` as `(0)+1`."""
    number, size, is_unsigned = int(value), value.itemsize, value.dtype.kind == "u"
    if size < 4:
        return f"(({'u' if is_unsigned else ''}{'char' if size == 1 else 'short'}){number:+})"
    suffix = ("U" if is_unsigned else "") + ("L" if size == 8 else "")
    is_least = number == -(2 ** (8 * size - 1))  # Its magnitude has no literal of its type.
    return f"({number + 1}{suffix} - 1)" if is_least else f"{number}{suffix}"
