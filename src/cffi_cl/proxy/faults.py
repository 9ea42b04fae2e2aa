"""Makes calls fail."""

from __future__ import annotations

import operator
from typing import Any

from cffi_cl._generated.implementation import Implementation
from cffi_cl._generated.prototypes import PROTOTYPES
from cffi_cl.proxy.forwarding import Proxy
from cffi_cl.proxy.prototypes import prototype_of


class FaultInjector(Proxy):
    """A proxy that fails the calls that it is told to, which then never reach `inner`.

    Parameters
    ----------
    inner
        As in `Proxy`.

    Examples
    --------
    >>> faults = cl.proxy.FaultInjector(queue.device.platform.api)
    >>> context = cl.Context(cl.platforms(faults)[0].devices()[0])
    >>> faults.fail("clCreateBuffer", cl.raw.CL_OUT_OF_RESOURCES, times=2)
    >>> try:
    ...     cl.Buffer(context, 100)
    ... except MemoryError as error:
    ...     print(error.function)
    clCreateBuffer
    """

    def __init__(self, inner: Implementation | None = None) -> None:
        super().__init__(inner)
        self._plans: dict[str, list[int]] = {}

    def fail(self, name: str, status: int, *, after: int = 0, times: int = 1) -> None:
        """Plan failures of one function, in place of any earlier plan for it.

        Parameters
        ----------
        name
            The C function, such as `"clCreateBuffer"`.
        status
            The error that it gives, such as `raw.CL_OUT_OF_RESOURCES`.
        after
            How many calls succeed first.
        times
            How many calls then fail. The library tries an allocation twice, so it takes 2 to make
            one raise.
        """
        if name not in PROTOTYPES:
            raise ValueError(f"{name!r} is no OpenCL function")
        if not operator.index(status) or min(after, times) < 0:
            raise ValueError("status must be an error, and after and times must not be negative")
        # Last first, so that taking the next is one atomic pop.
        self._plans[name] = [status] * times + [0] * after

    def clear(self) -> None:
        """Forget the failures that are still to come."""
        self._plans.clear()

    def call(self, name: str, *arguments: Any) -> Any:
        """Fail the call if that is planned, and forward it otherwise."""
        try:
            status = self._plans[name].pop()
        except LookupError:
            status = 0
        if status:
            return prototype_of(name).failure(arguments, status)
        return super().call(name, *arguments)
