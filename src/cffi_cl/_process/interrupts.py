"""`with` blocks that are cleaned up wherever Ctrl-C lands, in `__enter__` and `__exit__` too.

Python may raise `KeyboardInterrupt` as any function starts, so no `finally` is sure to run to its
end, and a generator that waits at its `yield` is closed only when the traceback is dropped.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

_Value = TypeVar("_Value")

Cleanups: TypeAlias = "list[Callable[[], object]]"
"""Steps that never wait and may be repeated. They run last to first."""


def clean_up(cleanups: Cleanups) -> None:
    while cleanups:
        try:
            cleanups[-1]()
        except Exception:
            cleanups.pop()
            clean_up(cleanups)
            raise
        cleanups.pop()


class _Exit:
    """Gives each `with` statement an `__exit__` of its own, which dies as it is left."""

    def __get__(self, block: Block[Any] | None, owner: type[Block[Any]]) -> Any:
        if block is None:
            return owner._exit
        function = functools.partial(block._exit)
        if not block._cleanups:
            block._guard = weakref.ref(function, functools.partial(_left, block._cleanups))
        return function


def _left(cleanups: Cleanups, _: object) -> None:
    with contextlib.suppress(Exception):  # The interrupt is what the user is to hear of.
        clean_up(cleanups)


class Block(Generic[_Value]):
    """A `with` block from a generator that yields once, and is given a list to put cleanups on.

    It lists each cleanup before the step that needs it. What follows its `yield` may wait, and is
    left undone if that is interrupted. After an exception in the block it runs only if `resumes`.
    """

    _guard: object
    _is_used = False

    def __init__(self, steps: Callable[[Cleanups], Iterator[_Value]], resumes: bool = True) -> None:
        self._cleanups: Cleanups = []
        self._steps, self._resumes = steps(self._cleanups), resumes

    def __enter__(self) -> _Value:
        if self._is_used:
            raise ValueError("this serves one `with` block; call the method again for another")
        self._is_used = True
        try:
            return next(self._steps)
        except BaseException:
            clean_up(self._cleanups)
            raise

    def _exit(self, kind: object, *_: object) -> None:
        try:
            if kind is None or self._resumes:
                next(self._steps, None)
        finally:
            clean_up(self._cleanups)
            self._guard = None  # Its callback would be one more place to lose a Ctrl-C.

    if TYPE_CHECKING:

        def __exit__(self, *exception: object) -> None: ...

    else:
        __exit__ = _Exit()
