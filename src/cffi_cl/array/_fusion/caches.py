"""What an engine keeps for fused calls. Each is found in `engine.fusion` by its class."""

from __future__ import annotations

from typing import Any

from cffi_cl._base.containers import remember


class _Sized(dict[Any, Any]):
    """Has a limit on the sum of its entries' sizes, besides that on their number."""

    most_entries: int
    most_size: int

    def __init__(self) -> None:
        self._sizes: dict[Any, int] = {}

    def add(self, key: Any, value: Any, size: int) -> None:
        sizes = self._sizes
        sizes[key] = size
        remember(self, key, value, self.most_entries + 1)
        while len(sizes) > self.most_entries or sum(sizes.copy().values()) > self.most_size:
            oldest = next(iter(sizes.copy()), None)
            sizes.pop(oldest, None)
            self.pop(oldest, None)


class Operations(dict[Any, Any]):
    """By recipe and operands' forms."""


class Schedules(_Sized):
    """By window. The size is in steps."""

    most_entries, most_size = 256, 1 << 16


class Replays(_Sized):
    """By call, an `Idle`. The size is in launches."""

    most_entries, most_size = 256, 1 << 20
