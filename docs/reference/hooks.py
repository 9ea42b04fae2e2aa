"""Expands `<!-- names of MODULE -->`: the packages load their names lazily, unseen by MkDocs."""

import importlib
import inspect
import re


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"<!-- names of ([\w.]+) -->", lambda found: _entries(found[1]), markdown)


def _entries(name: str) -> str:
    module = importlib.import_module(name)
    names = vars(module).get("__all__") or [n for n in vars(module) if not n.startswith("_")]
    members = [getattr(module, member) for member in sorted(names, key=str.lower)]
    documented = [m for m in members if inspect.isclass(m) or inspect.isfunction(m)]
    return "\n\n".join(f"::: {member.__module__}.{member.__qualname__}" for member in documented)
