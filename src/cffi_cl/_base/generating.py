"""Compiles the functions that are written out as text, where loops would cost too much."""

from collections.abc import Callable, Mapping
from typing import Any


def maker_in(text: str, label: str, names: Mapping[str, object]) -> Callable[..., Any]:
    """The function `make` that the text defines, with `names` as its globals."""
    namespace: dict[str, Any] = dict(names)
    exec(compile(text, label, "exec"), namespace)
    maker: Callable[..., Any] = namespace.pop("make")
    return maker
