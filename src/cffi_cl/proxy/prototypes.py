"""What the generated prototypes say about a call: its status, its arrays and what it makes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cffi_cl._base.implementation import CData
from cffi_cl._driver.calls import NULL, new
from cffi_cl._generated import constants
from cffi_cl._generated.prototypes import HANDLES, PROTOTYPES

NESTED = {v for name, v in vars(constants).items() if name.endswith("DEVICE_HANDLE_LIST_KHR")}
"""The keys of property lists whose value is a list of devices, ended by 0."""


class Prototype:
    def __init__(self, name: str) -> None:
        self.result, self.parameters = PROTOTYPES[name]
        self.names = [parameter[0] for parameter in self.parameters]
        self.status_at = self.names.index("errcode_ret") if "errcode_ret" in self.names else None
        self.arrays: dict[int, int | None] = {}
        """For each array of handles, the position of its length; None if it holds one."""
        self.outputs: list[int] = []
        """Those that the call fills in."""
        for at, (parameter, base, depth) in enumerate(self.parameters):
            if base in HANDLES and depth == 1:
                counts = [i for i in range(at) if self.names[i].startswith("num_")]
                is_one = parameter in ("event", "mutable_handle") or not counts
                self.arrays[at] = None if is_one else counts[-1]
                is_counted_back = [p[1:] for p in self.parameters[at + 1 : at + 2]] == [
                    ("cl_uint", 1)
                ]
                if is_one or is_counted_back:
                    self.outputs.append(at)

    def length(self, at: int, arguments: Sequence[Any]) -> int:
        count_at = self.arrays[at]
        return 0 if not arguments[at] else 1 if count_at is None else int(arguments[count_at])

    def run(self, function: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, int]:
        """Make the call, and give its result and its status, even if the caller wants none."""
        if self.status_at is None:
            result = function(*arguments)
            return result, result if self.result == "cl_int" else 0
        given = list(arguments)
        status = given[self.status_at] = given[self.status_at] or new("cl_int *")
        status[0] = 0
        return function(*given), status[0]

    def failure(self, arguments: Sequence[Any], status: int) -> CData:
        """What the call returns when it fails with a status."""
        if self.status_at is not None and arguments[self.status_at]:
            arguments[self.status_at][0] = status
        return {"cl_int": status, "void": None}.get(self.result, NULL)


prototype_of = functools.cache(Prototype)
