"""What every pickle of ours calls. Stored pickles name this module and `restore`: keep both."""

import importlib
from typing import Any

from cffi_cl._base.errors import ForkError
from cffi_cl._process.forked_pools import Unusable

_VERSION = 1
_RESTORERS = {
    "Platform": ("_runtime.unpickle", "platform"),
    "Device": ("_runtime.unpickle", "device"),
    "Context": ("_runtime.unpickle", "context"),
    "Queue": ("_runtime.unpickle", "queue"),
    "Program": ("_program.unpickle", "program"),
    "Kernel": ("_program.unpickle", "kernel"),
    "Array": ("array._unpickle", "array"),
    "Generator": ("array._unpickle", "generator"),
    "Snippets": ("array._unpickle", "snippets"),
}


def reduced(kind: str, *state: object) -> tuple[Any, ...]:
    """For `__reduce__`. The state is plain data, NumPy's objects and other kinds of ours."""
    return restore, (_VERSION, kind, *state)


def restore(version: int, kind: str, *state: object) -> object:
    if version > _VERSION:
        raise ValueError(f"this pickle is in format {version}, which needs a newer cffi_cl")
    module, function = _RESTORERS[kind]
    functions = importlib.import_module(f"cffi_cl.{module}")
    try:
        for part in state:
            if type(part) is Unusable:
                part.refuse()
        return getattr(functions, function)(*state)
    except ForkError as error:
        # A pool's worker that raises here dies with its task, and the caller waits for ever.
        return Unusable(getattr(functions, kind), str(error), reduced(kind, *state))
