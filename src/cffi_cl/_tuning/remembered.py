"""Keeps a search's outcome in the program cache. Any trouble with that costs another search."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import numpy as np

from cffi_cl._program.build import cache
from cffi_cl._program.build.source import Source
from cffi_cl._tuning.bench import Criteria
from cffi_cl._tuning.search import Trial
from cffi_cl._tuning.space import Setting, value_for
from cffi_cl._tuning.timing import Timing
from cffi_cl._tuning.variants import Variants

_LAYOUT = 1
_DIGEST_BYTES = 32


def entry_for(
    variants: Variants, settings: list[Setting], criteria: Criteria
) -> cache.Entry | None:
    """The place for this device, driver, source, search space and problem."""
    built, first = variants.kernel._built, settings[0]
    if not (built.source or built.origin):
        return None
    source = built.source or Source("")
    about = (
        _LAYOUT,
        variants.kernel.name,
        built.origin() if built.origin and not built.source else None,
        variants.device.max_compute_units,  # A sub-device has its parent's name.
        [(setting, value_for(setting, variants.global_size)) for setting in settings],
        [_size_of(value_for(first, argument)) for argument in variants.arguments],
        (variants.pad, value_for(first, variants.global_offset)),
        (criteria.are_given, criteria.rtol, criteria.atol),
    )
    # Other defines mean other builds, and those read the headers as they are now.
    source = source.redefined(first.defines) if first.defines else source
    return cache.Entry.of(source, [variants.device], _digest(ascii(about).encode()))


def _size_of(value: Any) -> object:
    """What an argument tells of the problem's size. Real numbers and contents tell nothing."""
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, dict):
        return {name: _size_of(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [_size_of(item) for item in value]
    if type(value) in (np.ndarray, np.void) and value.size <= 16:  # A vector or a struct.
        return _size_of(value.tolist())
    return [str(getattr(value, name, "")) for name in ("shape", "dtype", "nbytes")]


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def store(entry: cache.Entry, trials: list[Trial], seconds: float) -> None:
    rows = [(t.status, t.reason, t.timing and t.timing.times) for t in trials]
    is_whole = all(trial.status != "untried" for trial in trials)
    text = json.dumps({"seconds": None if is_whole else seconds, "trials": rows}).encode()
    if entry.is_writable():
        entry.store(_digest(text) + text)


def load(entry: cache.Entry, settings: list[Setting], seconds: float) -> list[Trial] | None:
    """An earlier search's trials, unless it ran out of a smaller budget than this."""
    data = entry.load() or b""
    if data[:_DIGEST_BYTES] != _digest(text := data[_DIGEST_BYTES:]):
        return None
    saved = json.loads(text)
    if saved["seconds"] is not None and saved["seconds"] < seconds:
        return None
    return [
        Trial(setting, status, reason, Timing(times) if times else None)
        for setting, (status, reason, times) in zip(settings, saved["trials"], strict=True)
    ]
