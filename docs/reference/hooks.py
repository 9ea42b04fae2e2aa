"""Expands `<!-- names of MODULE -->`: the packages load their names lazily, unseen by MkDocs."""

import importlib
import inspect
import re


def on_page_markdown(markdown: str, **_: object) -> str:
    markdown = re.sub(r"<!-- members of ([\w.]+) -->", lambda found: _members(found[1]), markdown)
    return re.sub(r"<!-- names of ([\w.]+) -->", lambda found: _entries(found[1]), markdown)


def _members(name: str) -> str:
    """For a package whose `__all__` is computed. Its submodules have entries of their own."""
    module = importlib.import_module(name)
    return str([n for n in module.__all__ if not inspect.ismodule(getattr(module, n))])


def _entries(name: str) -> str:
    module = importlib.import_module(name)
    names = vars(module).get("__all__") or [n for n in vars(module) if not n.startswith("_")]
    members = [getattr(module, member) for member in sorted(names, key=str.lower)]
    defined = [m for m in members if inspect.isclass(m) or inspect.isfunction(m)]
    documented = [m for m in defined if m.__module__.startswith("cffi_cl")]  # `CData` is `Any`.
    return "\n\n".join(f"::: {member.__module__}.{member.__qualname__}" for member in documented)
