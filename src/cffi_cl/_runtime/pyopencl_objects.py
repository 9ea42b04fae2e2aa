"""Recognises PyOpenCL's objects. There are none unless the user has imported it, so we never do."""

from __future__ import annotations

import sys


def is_pyopencl(value: object, name: str, module: str = "pyopencl") -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def type_name(value: object) -> str:
    """Its class, for a message that refuses it. For one of PyOpenCL's, also the way over."""
    for theirs, ours in (("Context", "Context"), ("CommandQueue", "Queue"), ("Device", "Device")):
        if is_pyopencl(value, theirs):
            return f"PyOpenCL's {theirs}. Take it over with cl.{ours}.from_int_ptr(x.int_ptr)"
    return type(value).__name__
