"""Plans an operation on vectors once for a whole band of lengths.

Triangular loops, sparse rows and masks meet a new length at each step. Within a band the planners
choose alike, and kernels stop at `columns`, so the plan for the longest needs only that changed.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from cffi_cl.array._core.array import Form
from cffi_cl.array._core.engine import Engine, Plan
from cffi_cl.array._core.layout import power_of_two_from

_WIDEST_BAND = 1024
"""It divides the span of every chunk, so that a band's sums have the same tree."""


def longest_in_band(length: int) -> int:
    return power_of_two_from(length) if length < _WIDEST_BAND else length + -length % _WIDEST_BAND


def offer(plan: Any, shortened: Callable[[int], Plan]) -> None:
    """Say how to get, from a plan along one axis, that for a shorter length."""
    plan.shortened = shortened


def offered(plan: Plan | None) -> Callable[[int], Plan] | None:
    return getattr(plan, "shortened", None)


def planned(
    engine: Engine,
    operation: Hashable,
    operands: Sequence[Any],
    make: Callable[[Sequence[Any]], Plan],
) -> Plan:
    """`make(operands)`, or a plan that does the same. `operands` has a `Form` for each array."""
    key: list[Any] = [operation]
    length = 0
    for form in operands:
        if type(form) is not Form or not form.shape:
            key.append(form)
        elif len(form.shape) == 1 < form.size and length in (0, form.size):
            dtype = form.dtype  # Structs of one layout compare equal, whatever they are called.
            key.append((form.engine, dtype, dtype.names and id(dtype), form.strides, form.role))
            length = form.size
        else:
            return make(operands)
    # Without 64-bit integers, longer vectors might be refused where these are not.
    if not length or not engine.rules.has_int64:
        return make(operands)
    key.append(longest := longest_in_band(length))
    if not (plan := engine.plans.get(band := tuple(key))):
        with contextlib.suppress(ValueError):  # It comes again below, with the true shapes in it.
            longer = [_with_length(form, longest) for form in operands]
            plan = engine.add_plan(band, lambda: make(longer))
    return shortened(length) if (shortened := offered(plan)) else make(operands)


def _with_length(form: Any, length: int) -> Any:
    if type(form) is not Form or not form.shape:
        return form
    return form.engine.form(form.dtype, (length,), form.strides, form.role)
