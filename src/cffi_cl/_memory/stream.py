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
from cffi_cl._runtime.lifetime.deferred_release import with_room
from cffi_cl._runtime.submission.submitter import Lane

_READ_AHEAD = 256 << 10
_mark_of = operator.attrgetter("last", "is_lent")


class BufferStream(io.BufferedIOBase):
    """A seekable file of fixed size, from `buffer.open(queue)`.

    Writes are enqueued at once. Small reads are served from a block that was read ahead, until
    any queue of the context is given another command.
    """

    def __init__(self, lane: Lane, storage: Storage) -> None:
        self._target: tuple[Lane, Storage] | None = (lane, storage)
        self._keeper = lane.keeper
        self._size = storage.nbytes
        self._position = 0
        self._block = b""
        self._block_start = 0
        self._block_state: object = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def writable(self) -> bool:
        host = self._open()[1].host
        return host is None or bool(host.flags.writeable)

    def close(self) -> None:
        self._target, self._block = None, b""
        super().close()

    def tell(self) -> int:
        self._open()
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.tell(), io.SEEK_END: self._size}
        if whence not in origins or origins[whence] + operator.index(offset) < 0:
            raise ValueError(f"cannot seek to {offset} from whence={whence}")
        self._position = origins[whence] + operator.index(offset)
        return self._position

    def read(self, size: int | None = -1, /) -> bytes:
        start = self._position - self._block_start
        is_fresh = self._state() == self._block_state
        if is_fresh and size is not None and 0 <= start < start + size <= len(self._block):
            self._position += size
            return self._block[start : start + size]
        left = max(self._size - self.tell(), 0)
        size = left if size is None or size < 0 else min(size, left)
        data = (
            with_room(self._fetch(size).tobytes)
            if size >= _READ_AHEAD
            else self._ahead(size)[:size]
        )
        self._position += size
        return data

    read1 = read

    def readline(self, size: int | None = -1, /) -> bytes:
        parts = []
        room = self._size if size is None or size < 0 else size
        while room and self._position < self._size:
            self.read(1)  # Brings in the block around the position.
            self._position -= 1
            start = self._position - self._block_start
            end = self._block.find(b"\n", start, start + room) + 1 or len(self._block)
            parts.append(self.read(min(end - start, room)))
            room = 0 if parts[-1].endswith(b"\n") else room - len(parts[-1])
        return b"".join(parts)

    def readinto(self, out: Any, /) -> int:
        view = memoryview(out).cast("B")
        size = min(len(view), max(self._size - self.tell(), 0))
        if size < _READ_AHEAD:
            view[:size] = self.read(size)
            return size
        routes.read(
            *self._open(), self._position, ndarrays.destination_for(view[:size], None), None
        )
        self._position += size
        return size

    def write(self, data: Any, /) -> int:
        lane, storage = self._open()
        array = ndarrays.as_array(data)[0]
        if array.nbytes and self._position + array.nbytes > self._size:
            end = self._position + array.nbytes
            raise OSError(errno.ENOSPC, f"the write ends at byte {end} of a buffer of {self._size}")
        self._block = b""
        # A file takes the bytes as they are, whatever their order.
        raw = ndarrays.bytes_of(with_room(np.ascontiguousarray, array))
        routes.write(lane, writable(storage), self._position, raw, None)
        self._position += raw.size
        return raw.size

    def _open(self) -> tuple[Lane, Storage]:
        if self._target is None:
            raise ValueError("I/O operation on closed file")
        return self._target

    def _fetch(self, size: int) -> ndarrays.Array:
        data = ndarrays.empty(size, ndarrays.BYTE)
        routes.read(*self._open(), self._position, data, None)
        return data

    def _ahead(self, size: int) -> bytes:
        # Nothing tells when the host changes a wrapped array, or another library any buffer.
        is_exposed = self._open()[1].host is not None or self._keeper.is_lent
        left = max(self._size - self._position, 0)
        self._block = self._fetch(
            min(max(size, 4096) if is_exposed else _READ_AHEAD, left)
        ).tobytes()
        self._block_start = self._position
        self._block_state = self._state() if self._keeper.is_idle() and not is_exposed else None
        return self._block

    def _state(self) -> list[object]:
        keeper = self._keeper
        return [keeper.unmarked, keeper.is_lent, *map(_mark_of, list(keeper.tracks))]
