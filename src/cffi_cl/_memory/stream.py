"""A buffer's bytes as a binary file."""

from __future__ import annotations

import errno
import io
import operator
from typing import Any

import numpy as np

from cffi_cl._memory.host import ndarrays
from cffi_cl._memory.storage import Storage, writable
from cffi_cl._memory.transfer import routes
from cffi_cl._runtime.context_state import with_room
from cffi_cl._runtime.submission.submitter import Submitter

_PEEK_BYTES = 4096


class BufferStream(io.BufferedIOBase):
    """A seekable file of fixed size, from `buffer.open(queue)`.

    Each read and write is a command, so it sees what kernels have written. For many small reads,
    wrap it in `io.BufferedReader`.
    """

    def __init__(self, submitter: Submitter, storage: Storage) -> None:
        self._target: tuple[Submitter, Storage] | None = (submitter, storage)
        self._size = storage.nbytes
        self._position = 0

    def readable(self) -> bool:
        """Return True."""
        return True

    def seekable(self) -> bool:
        """Return True."""
        return True

    def writable(self) -> bool:
        """Return True, unless the buffer wraps a read-only array."""
        host = self._open()[1].host
        return host is None or bool(host.flags.writeable)

    def close(self) -> None:
        """Close the file. The buffer stays open."""
        self._target = None
        super().close()

    def tell(self) -> int:
        """Return the position, in bytes from the start of the buffer."""
        self._open()
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        """Move to a byte, counted as `whence` says, and return the new position."""
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.tell(), io.SEEK_END: self._size}
        if whence not in origins or origins[whence] + operator.index(offset) < 0:
            raise ValueError(f"cannot seek to {offset} from whence={whence}")
        self._position = origins[whence] + operator.index(offset)
        return self._position

    def read(self, size: int | None = -1, /) -> bytes:
        """Wait for the queue, and return up to `size` bytes: by default, all that are left."""
        data = self._look(self._size if size is None or size < 0 else size)
        self._position += len(data)
        return data

    read1 = read

    def peek(self, size: int = 0, /) -> bytes:
        """Return some of the next bytes without moving. `readline` and `pickle` use this."""
        return self._look(_PEEK_BYTES)

    def readinto(self, out: Any, /) -> int:
        """Wait for the queue, read into a writable bytes-like object, and return the count."""
        view = memoryview(out).cast("B")
        size = min(len(view), max(self._size - self.tell(), 0))
        routes.read(
            *self._open(), self._position, ndarrays.destination_for(view[:size], None), None
        )
        self._position += size
        return size

    def write(self, data: Any, /) -> int:
        """Write bytes, and return their count. Raises `OSError` if they would run past the end."""
        submitter, storage = self._open()
        array = ndarrays.as_array(data)[0]
        if array.nbytes and self._position + array.nbytes > self._size:
            end = self._position + array.nbytes
            raise OSError(errno.ENOSPC, f"the write ends at byte {end} of a buffer of {self._size}")
        # A file takes the bytes as they are, whatever their order.
        raw = ndarrays.bytes_of(with_room(np.ascontiguousarray, array))
        routes.write(submitter, writable(storage), self._position, raw, None)
        self._position += raw.size
        return raw.size

    def _open(self) -> tuple[Submitter, Storage]:
        if self._target is None:
            raise ValueError("I/O operation on closed file")
        return self._target

    def _look(self, size: int) -> bytes:
        data = ndarrays.empty(min(size, max(self._size - self.tell(), 0)), ndarrays.BYTE)
        routes.read(*self._open(), min(self._position, self._size), data, None)
        return with_room(data.tobytes)
