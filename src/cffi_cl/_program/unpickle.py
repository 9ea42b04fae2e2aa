"""Builds, in this process, the programs that a pickle describes."""

from __future__ import annotations

import functools
import os
import pickle
import shutil
import tempfile
import weakref
from typing import Any

from cffi_cl._program.build.c_text import with_paths
from cffi_cl._program.build.source import Source
from cffi_cl._program.kernel import Kernel
from cffi_cl._program.program import Program
from cffi_cl._runtime.context import Context


class _Recent:
    """A scheduler sends the same program with every task."""

    def __init__(self) -> None:
        self.build = functools.lru_cache(maxsize=64)(_build_pickled)

    def clear(self) -> None:
        self.build.cache_clear()


def _build_pickled(context: Context, origin: bytes) -> Program:
    return rebuilt(context, pickle.loads(origin))


_recent = _Recent()


def program(context: Context, origin: tuple[Any, ...]) -> Program:
    context._state.caches.add(_recent)
    return _recent.build(context, pickle.dumps(origin)).new_ref()


def kernel(owner: Program, name: str) -> Kernel:
    return owner[name]


def rebuilt(context: Context, origin: tuple[Any, ...]) -> Program:
    match origin:
        case "source", state:
            built = Program._from_source(context, _source(**state))
        case "compile", state:
            built = Program._compiled(context, _source(**state))
        case "link", parts, options, library:
            inputs = [rebuilt(context, part) for part in parts]
            built = Program.link(context, inputs, options=options, library=library)
        case "il", data, constants, options:
            built = Program.from_il(context, data, spec_constants=constants, options=options)
        case "stateful", _, inner:
            built = rebuilt(context, inner)
        case "built_in", names:
            built = Program.from_built_in(context, names)
        case _:
            built = Program.from_binaries(context, origin[1])
    built._built.origin = lambda: origin
    return built


def _source(files: dict[str, bytes], folders: list[str], **rest: Any) -> Source:
    """With the files that it includes laid out as they were, under a temporary folder."""
    if not files:
        return Source(include_dirs=folders, **rest)
    root = tempfile.mkdtemp(prefix="cffi_cl-")

    def moved(path: str) -> str:
        return os.path.join(root, *path.replace("\\", "/").replace(":", "").split("/"))

    for folder in [*map(moved, folders), *(os.path.dirname(moved(path)) for path in files)]:
        os.makedirs(folder, exist_ok=True)
    # For what is included by its whole path.
    paths = {path.replace("\\", "/"): moved(path).replace("\\", "/") for path in files}
    rest["text"] = with_paths(rest["text"], paths)
    rest["headers"] = {name: with_paths(text, paths) for name, text in rest["headers"].items()}
    for macro, body in (defines := dict(rest["defines"])).items():
        defines[macro] = with_paths(f"#include {body}", paths).removeprefix("#include ")
    rest["defines"] = defines
    for path, content in files.items():
        with open(moved(path), "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.write(with_paths(content.decode(errors="surrogateescape"), paths))
    source = Source(include_dirs=[*map(moved, folders), *folders], **rest)
    weakref.finalize(source, shutil.rmtree, root, ignore_errors=True)
    return source
