"""Generates a launch function for each shape of signature.

It holds no rule of its own. It repeats what `Launcher` has already accepted, through the tables
that the checks filled in, and hands anything else, error or not, to `Launcher`. Its text is made
of positions only: nothing that a kernel is called ever becomes code. The parameters' names
are put on the compiled function, as data, so that Python itself matches keywords to them.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from cffi_cl._base.generating import maker_in
from cffi_cl._driver.calls import NULL
from cffi_cl._program.launch.arguments import packers_for
from cffi_cl._program.launch.geometry import UNSET
from cffi_cl._program.launch.instance import STALE
from cffi_cl._program.launch.launcher import LAUNCH, POINTER_BYTES, Launcher
from cffi_cl.errors import ClosedError, error_for

_GLOBALS = {
    "NULL": NULL,
    "UNSET": UNSET,
    "STALE": STALE,
    "LAUNCH": LAUNCH,
    "error_for": error_for,
    "IMMUTABLE": frozenset(
        [int, float, bool, complex, *(np.dtype(c).type for c in "?bBhHiIlLqQefdFD")]
    ),
    "MISSES": (
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        OverflowError,
        struct.error,
        ClosedError,
    ),
}

_KERNEL = """
def make(slowly, idle_at, set_locals, set_arg, enqueue, name, {tables}):
    def launch(
        queue=None, /, {defaults} *extra,
        global_size=UNSET, local_size=None, global_offset=None, wait_for=(),
    ):
        instance = None
        try:
            submitter = queue._submitter
            queue_state = submitter.queue_state
            idle = idle_at[queue_state.place]
            instance = idle.pop()
            kernel, tokens, values = instance.kernel, instance.tokens, instance.values
{steps}
            if (
                global_size is not instance.global_size
                or local_size is not instance.local_size
                or global_offset is not instance.global_offset
            ):
                instance.shape(global_size, local_size, global_offset)
            dimensions, offsets, sizes, groups = instance.geometry
        except MISSES:
            dimensions = 0
        if not dimensions or extra or not queue_state.direct:
            if instance is not None:
                idle.append(instance)
            given = ({names} *extra,)
            return slowly(queue, given, (global_size, local_size, global_offset), wait_for, {event})
{enqueue}
        idle.append(instance)
        return result
    return launch
"""
_OBJECT = """
            m{i} = a{i}._argument
            if m{i}.pointer is not tokens[{i}]:
                if status := table{i}[m{i}.kind](kernel, {i}, {pointer_bytes}, m{i}.pointer):
                    raise error_for(status, "clSetKernelArg")
                tokens[{i}] = m{i}.pointer"""
_VALUE = """
            if a{i} is not values[{i}]:
                data = table{i}[kind := type(a{i})](a{i})
                if data != tokens[{i}]:
                    if status := set_arg(kernel, {i}, len(data), data):
                        raise error_for(status, "clSetKernelArg")
                    tokens[{i}] = data
                values[{i}] = a{i} if kind in IMMUTABLE else STALE"""
_LOCALS = """
            if {changed}:
                set_locals(instance, ({only_locals}))"""

_BOUND = """
def make(slowly, ready, enqueue, name):
    def launch(queue, *, wait_for=()):
        try:
            submitter = queue._submitter
            queue_state = submitter.queue_state
            instance = ready[queue_state.place]
        except MISSES:
            instance = None
        if instance is None or not queue_state.direct:
            return slowly(queue, wait_for, {event})
        kernel = instance.kernel
        dimensions, offsets, sizes, groups = instance.geometry
{enqueue}
        return result
    return launch
"""

_WITH_EVENT = """
        result = submitter.enqueue(LAUNCH, (kernel, *instance.geometry), wait_for, name)"""
# Submitter.submit, written out: the call to it would cost a tenth of a launch.
_WITHOUT_EVENT = """
        result = None
        if wait_for:
            submitter.submit(LAUNCH, instance.launch_arguments(), wait_for, name)
        else:
            queue_state.last = None
            try:
                if status := enqueue(
                    queue_state.handle, kernel, dimensions, offsets, sizes, groups, 0, NULL, NULL
                ):
                    arguments = (queue_state.handle, *instance.launch_arguments(), 0, NULL, NULL)
                    submitter.retry(status, LAUNCH, enqueue, arguments)
            finally:
                queue_state.last = None"""


def kernel_function(launcher: Launcher, slowly: Callable[..., Any], with_event: bool) -> Any:
    parameters = launcher.signature.parameters
    forms = [p.form if p.form in ("value", "local", "unknown") else "object" for p in parameters]
    tables = [
        packers_for(parameter.ctype) if form == "value" else setters
        for parameter, form, setters in zip(parameters, forms, launcher.setters, strict=True)
    ]
    api = launcher.context_state.api
    functions = (launcher.set_local_memory, api.function("clSetKernelArg"), api.function(LAUNCH))
    make = _kernel_maker(tuple(forms), with_event)
    function = make(slowly, launcher.idle, *functions, launcher.signature.name, *tables)
    code, keywords = function.__code__, launcher.keywords
    first, *others = (f"{name}." if name in keywords else name for name in code.co_varnames)
    function.__code__ = code.replace(co_varnames=(first, *keywords, *others[len(keywords) :]))
    function.__qualname__ = launcher.signature.name  # For Python's own messages about a call.
    return function


def bound_function(
    launcher: Launcher, slowly: Callable[..., Any], ready: dict[object, Any], with_event: bool
) -> Any:
    enqueue = launcher.context_state.api.function(LAUNCH)
    return _bound_maker(with_event)(slowly, ready, enqueue, launcher.signature.name)


@functools.cache
def _kernel_maker(forms: tuple[str, ...], with_event: bool) -> Callable[..., Any]:
    positions = range(len(forms))
    refusal = "\n            raise LookupError"
    templates = {"object": _OBJECT, "value": _VALUE, "unknown": refusal}
    steps = [
        templates.get(f, "").format(i=i, pointer_bytes=POINTER_BYTES) for i, f in enumerate(forms)
    ]
    if local := [i for i in positions if forms[i] == "local"]:
        changed = " or ".join(f"a{i}._local != tokens[{i}]" for i in local)
        # Reading the attribute of each makes what is no LocalMemory a miss.
        only = "".join(f"(a{i}._local, a{i})[1], " if i in local else "None, " for i in positions)
        steps.append(_LOCALS.format(changed=changed, only_locals=only))
    return _compile(
        _KERNEL,
        with_event,
        tables="".join(f"table{i}, " for i in positions),
        defaults="".join(f"a{i}=UNSET, " for i in positions),
        names="".join(f"a{i}, " for i in positions),
        steps="".join(steps),
    )


@functools.cache
def _bound_maker(with_event: bool) -> Callable[..., Any]:
    return _compile(_BOUND, with_event)


def _compile(template: str, with_event: bool, **parts: str) -> Callable[..., Any]:
    enqueue = _WITH_EVENT if with_event else _WITHOUT_EVENT
    text = template.format(enqueue=enqueue, event=with_event, **parts)
    return maker_in(text, "<cffi_cl launch>", _GLOBALS)
