"""The settings that a search may try."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from cffi_cl._runtime.device import Device

_FEWEST_ITEMS, _MOST_ITEMS = 8, 1024
"""Of a work-group that is proposed. No device gains from sizes beyond these."""


class Setting:
    """One choice of defines and a local size. Each define is also an attribute: `setting.TILE`."""

    def __init__(self, defines: Mapping[str, Any], local_size: Any = None) -> None:
        self.defines = dict(defines)
        self.local_size = local_size
        """As it was listed. None leaves it to the driver, or to `reqd_work_group_size`."""

    def __getattr__(self, name: str) -> Any:
        defines = vars(self).get("defines", {})
        if name not in defines:
            raise AttributeError(f"a setting has {', '.join([*defines, 'local_size'])}, not {name}")
        return defines[name]

    def __repr__(self) -> str:
        items = {**self.defines, "local_size": self.local_size}.items()
        return f"Setting({', '.join(f'{name}={value!r}' for name, value in items)})"


def value_for(setting: Setting, given: Any) -> Any:
    """What the user gave, which may be a function of the setting."""
    if not callable(given):
        return given
    try:
        return given(setting)
    except Exception as error:
        error.add_note(f"This function was called with {setting}.")
        if setting.local_size is None:
            error.add_note("If it needs a local size, list some in local_size=[...], without None.")
        raise


def axes_of(size: Any) -> tuple[int, ...]:
    return () if size is None else tuple(np.atleast_1d(size).tolist())


def settings_of(
    defines: Mapping[str, Iterable[object]],
    local_size: Any,
    where: Callable[[Setting], object] | None,
) -> list[Setting]:
    """Every combination, starting with the first of each list."""
    lists = [_choices(values) for values in defines.values()]
    sizes = local_size if callable(local_size) else _choices(local_size, tuple)
    found = []
    for values in itertools.product(*lists):
        chosen = dict(zip(defines, values, strict=True))
        for size in _choices(value_for(Setting(chosen), sizes), tuple):
            setting = Setting(chosen, size)
            if where is None or value_for(setting, where):
                found.append(setting)
    if not found:
        raise ValueError("there is no setting to try: a list is empty, or `where` allows none")
    return found


def _choices(given: Any, whole: type = str) -> list[Any]:
    """The alternatives. A `whole` is one value, although it can be iterated."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, whole) else [given]


def proposed_sizes(device: Device, global_size: Any, is_padded: bool) -> list[Any]:
    """Powers of two. Unless the global size is padded, each falls to the next of its divisors."""
    extents = axes_of(global_size)
    most = min(device.max_work_group_size, _MOST_ITEMS)
    powers = [1 << k for k in range(most.bit_length())]
    axes = []
    for extent, limit in zip(extents, device.max_work_item_sizes, strict=False):
        lengths = [n for n in powers if n <= limit and n < 2 * extent]
        if not is_padded:
            lengths = [next(d for d in range(n, 0, -1) if not extent % d) for n in lengths]
        axes.append(dict.fromkeys(lengths))
    sizes = [size for size in itertools.product(*axes) if math.prod(size) <= most]
    fewest = min(_FEWEST_ITEMS, max(map(math.prod, sizes), default=0))
    sizes = [size for size in sizes if math.prod(size) >= fewest]
    return sizes if np.ndim(global_size) else [size[0] for size in sizes]


def positions_of(settings: list[Setting]) -> np.ndarray[Any, Any]:
    """A point in the unit cube for each, so that similar settings lie close together."""
    columns: list[list[float]] = []
    for name in settings[0].defines:
        ranks: dict[str, int] = {}
        columns.append([ranks.setdefault(repr(s.defines[name]), len(ranks)) for s in settings])
    # The driver's own choice is likely to be a middling one.
    sizes = [(*(axes_of(setting.local_size) or [64]), 1, 1) for setting in settings]
    columns += [[math.log2(max(size[axis], 1)) for size in sizes] for axis in range(3)]
    points = np.array(columns, float).T
    spans: np.ndarray[Any, Any] = np.maximum(np.ptp(points, axis=0), 1)
    return np.asarray((points - points.min(axis=0)) / spans)
