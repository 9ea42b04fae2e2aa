"""Actions that run when an object dies.

docs/architecture.md has the rules for finalizers and locks, which all the layers follow.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from cffi_cl.errors import Error

FINALIZERS: dict[weakref.ref[Any], tuple[Callable[..., object], tuple[Any, ...]]] = {}
"""Being global, it keeps the cycle collector off their arguments."""


def on_death(owner: object, action: Callable[..., object], *arguments: object) -> None:
    """Call `action(*arguments)` when `owner` dies. They must not refer to it."""
    FINALIZERS[weakref.ref(owner, _finalize)] = (action, arguments)


def _finalize(reference: weakref.ref[Any]) -> None:
    if finalizer := FINALIZERS.get(reference):
        try:
            finalizer[0](*finalizer[1])
        except Error:
            return  # It has nobody to tell. Its arguments stay alive.
        del FINALIZERS[reference]
