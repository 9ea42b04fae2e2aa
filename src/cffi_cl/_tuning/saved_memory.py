"""A host's copy of a kernel's argument, to put back after the kernel has written it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from cffi_cl._memory.commands.command import Command
from cffi_cl._memory.host.dtypes import SCALARS
from cffi_cl._memory.host.ndarrays import BYTE, HostArray
from cffi_cl._memory.image import Image
from cffi_cl._memory.storage import Storage
from cffi_cl._memory.svm_commands import svm_copy
from cffi_cl._memory.transfer import routes
from cffi_cl._program.signature import Parameter
from cffi_cl._runtime.queue import Queue
from cffi_cl._runtime.submission.submitter import MARKER


def may_be_written(parameter: Parameter, storage: Storage) -> bool:
    is_memory = storage.kind.form in ("buffer", "svm", "usm") and storage.nbytes > 0
    is_image = storage.kind.form.startswith("image")
    return (is_memory or is_image) and "r" not in (parameter.access, storage.kind.access)


class SavedMemory:
    def __init__(self, queue: Queue, parameter: Parameter, value: Any, storage: Storage) -> None:
        self._queue, self._storage, self._form = queue, storage, storage.kind.form
        self._value, self._ctype = value, parameter.ctype
        if self._form.startswith("image") and not isinstance(value, Image):
            self._value = Image.from_int_ptr(value.int_ptr)
        if storage.turns:  # Another library's queue may still be writing it.
            Command([(MARKER, ())], (), [storage.turns]).submit(queue._submitter)
        self.original = self.read()

    def read(self) -> HostArray:
        """What it holds now."""
        if isinstance(self._value, Image):
            return self._value.read(self._queue)
        if self._form != "buffer":
            array = np.empty(self._value.shape, self._value.dtype)
            svm_copy(self._queue, array, self._value)
            return array
        data = np.empty(self._storage.nbytes, BYTE)
        routes.read(self._queue._submitter, self._storage, 0, data, ())
        return self._typed(data)

    def restore(self) -> None:
        if isinstance(self._value, Image):
            self._value.write(self._queue, self.original)
        elif self._form != "buffer":
            svm_copy(self._queue, self._value, self.original)
        else:
            data = self.original.reshape(-1).view(BYTE)
            routes.write(self._queue._submitter, self._storage, 0, data, ())

    def _typed(self, data: HostArray) -> HostArray:
        """Untyped memory holds what its parameter points to."""
        dtype = self._storage.kind.dtype
        if dtype is None:
            dtype = SCALARS.get(self._ctype.scalar, BYTE)
            return data if data.size % dtype.itemsize else data.view(dtype)
        elements, shape = data.view(dtype), getattr(self._value, "shape", ())
        return elements.reshape(shape) if math.prod(shape) == elements.size else elements

    def without_padding(self, array: HostArray) -> HostArray:
        """A 3-vector's fourth lane holds anything, so it is left out."""
        has_lane = self._ctype.lanes == 3 and array.size == self.original.size
        is_plain = array.dtype.names is None and not array.size % 4
        return array.reshape(-1, 4)[:, :3] if has_lane and is_plain else array
