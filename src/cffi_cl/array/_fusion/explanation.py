"""`fused.explain`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from cffi_cl._program.kernel import Kernel
from cffi_cl.array._core.fused_calls import OPEN_TRACES, trace_for
from cffi_cl.array._fusion.calls import Call
from cffi_cl.array._fusion.capture import Capture
from cffi_cl.array._fusion.history import History
from cffi_cl.array._object.array_object import Array


class Explanation(str):
    """Text that a prompt shows as it is."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


class _Counting(Capture):
    @property
    def needs_trace(self) -> bool:
        return True

    def __init__(self, inputs: Sequence[Array], obstacle: str) -> None:
        super().__init__(inputs, obstacle)
        self.launches = Counter[tuple[str, str]]()
        """By name and source."""

    def launcher(self, kernel: Kernel, arrays: Sequence[Array]) -> Callable[..., None]:
        source = kernel._built.source
        self.launches[kernel.name, source.text if source else ""] += 1
        return super().launcher(kernel, arrays)


def explain(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> str:
    if OPEN_TRACES and trace_for(()):
        raise RuntimeError("explain() makes a call of its own, so it cannot be inside a fused one")
    call = Call(function, History(), arguments, options)
    capture = _Counting(call.arrays, call.obstacle)
    copies = [(array, array.copy()) for array in call.arrays if array._form.role == "writable"]
    try:
        call.trace(capture)
    finally:
        for array, copy in copies:
            array[...] = copy
    name, launches = getattr(function, "__name__", "The function"), capture.launches
    lines = [
        f"{name} makes {_count(launches.total(), 'launch')} of {_count(len(launches), 'kernel')}."
    ]
    if capture.obstacle:
        lines.append(f"It is not replayed, because {capture.obstacle}.")
    else:
        lines.append("A later call like this one is replayed.")
    for number, ((kernel, source), count) in enumerate(launches.items(), 1):
        lines += ["", f"// Kernel {number}, {kernel}: {_count(count, 'launch')}", source.rstrip()]
    return Explanation("\n".join(lines))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"
