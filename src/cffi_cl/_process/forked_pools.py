"""Lets a `ForkError` in a pool's worker reach the caller.

A worker reports only what a task raises. If it raises while it unpickles the task, or in its
initializer, it dies, and `multiprocessing.Pool` waits for ever.
"""

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn

from cffi_cl._base.errors import ForkError
from cffi_cl._process import fork


class Unusable:
    """What is unpickled in a forked child. Any use raises `ForkError`, `isinstance` included."""

    def __init__(self, kind: type, message: str, reduced: tuple[Any, ...]) -> None:
        self._unusable = kind, message, reduced

    def refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise ForkError(self._unusable[1])

    def __getattribute__(self, name: str) -> Any:
        if name in ("_unusable", "refuse", "__reduce_ex__"):
            return object.__getattribute__(self, name)
        # A bound method is unpickled by getattr(), so it must raise only when it is called.
        is_method = isinstance(getattr(self._unusable[0], name, None), FunctionType)
        return self.refuse if is_method else self.refuse()

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """It can still be sent on, to a process that can use it."""
        return self._unusable[2]

    def __repr__(self) -> str:
        return f"<{self._unusable[0].__name__}, unusable in a forked process>"


# Python looks these up on the type. The hash stays: sets and dicts are filled while unpickling.
_BINARY = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()
_OTHERS = """abs array array_function array_ufunc bool call complex contains delitem enter eq exit
    float format ge getitem gt index int invert iter le len lt ne neg pos round setitem str"""
for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS.split()):
    setattr(Unusable, f"__{_name}__", Unusable.refuse)


def _guard_initializer(pool: Any) -> None:
    """If this is a pool's worker, make each task raise the `ForkError` that its initializer does.

    `multiprocessing` has no hook for that, so this replaces the process's private target.
    """

    def worker(tasks: Any, results: Any, initializer: Any, arguments: Any, *rest: Any) -> None:
        try:
            initializer(*arguments)
        except ForkError as error:
            tasks.get = _failing(tasks.get, error)
        pool.worker(tasks, results, None, (), *rest)

    process = sys.modules["multiprocessing"].current_process()
    match getattr(process, "_target", None), getattr(process, "_args", None):
        case pool.worker, (_, _, initializer, _, *_) if callable(initializer):
            process._target = worker


def _failing(get_task: Callable[[], Any], error: ForkError) -> Callable[[], Any]:
    start = error.__traceback__

    def fail() -> NoReturn:
        raise error.with_traceback(start)

    # A task is (job, index, function, arguments, options), and None ends the worker.
    return lambda: (task := get_task()) and (*task[:2], fail, (), {})


def _in_child() -> None:
    if pool := sys.modules.get("multiprocessing.pool"):
        # The child learns only later which process it is.
        pool.util.register_after_fork(pool, _guard_initializer)


fork.in_child(_in_child)
