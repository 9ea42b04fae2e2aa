"""Coarse-grained SVM. It may stay on the device, since drivers move all of it at each map."""

from __future__ import annotations

from cffi_cl._base.implementation import CData
from cffi_cl._generated.cdefs import ffi
from cffi_cl._memory.coherence.mapped import READ_WRITE, Mapped
from cffi_cl._runtime.context_state import ContextState
from cffi_cl._runtime.lifetime.finalizers import on_death


class CoarseSvm(Mapped):
    may_stay = True

    def __init__(self, state: ContextState, block: CData, nbytes: int) -> None:
        pointer = ffi.cast("void *", block)
        map_step = ("clEnqueueSVMMap", (False, READ_WRITE, pointer, nbytes))
        super().__init__(map_step, ("clEnqueueSVMUnmap", (pointer,)), is_mapped=False)
        on_death(self, state.deferred.retire, block, nbytes)
