"""The program cache on disk. Any trouble with it costs a rebuild, and nothing more.

An entry is its whole key and then `Program.binaries`, so a file's name need only be a hint, and a
damaged entry never matches. With empty binaries, it keeps only the signatures. Entries appear by
renaming; there are no locks.
"""

from __future__ import annotations

import contextlib
import os
import re
import zlib
from collections.abc import Sequence

from cffi_cl._driver import quirks
from cffi_cl._driver.folders import is_private, user_cache
from cffi_cl._program.build.source import Source, build_variables
from cffi_cl._runtime.device import Device
from cffi_cl._version import __version__

SIZE_LIMIT = 256 << 20
TUNED = ".tuned"
_LAYOUT = 7
"""Of an entry; raise it when `binaries` gains a field, or signatures are read differently."""
_SMALLEST_FILE = 4096
_OFF = ("", "0", "off", "none")


def folder() -> str | None:
    """Where the entries are, or None if the cache is turned off."""
    chosen = os.environ.get("CFFI_CL_CACHE_DIR")
    chosen = user_cache() if chosen is None else chosen
    return None if chosen.lower() in _OFF else os.path.join(chosen, "programs")


def files() -> list[tuple[float, int, str]]:
    """The last use, size and path of each file in the cache, least recently used first."""
    found = []
    with contextlib.suppress(OSError):
        for entry in os.scandir(where) if (where := folder()) else ():
            # The folder may be one that users have other files in. Older versions left `.builds`.
            if not re.fullmatch(r"[0-9a-f]{16}(\.tuned)?(\.builds|\.\w+\.tmp)?", entry.name):
                continue
            with contextlib.suppress(OSError):  # Another process has just evicted it.
                found.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    return sorted(found)


def evict(limit: int) -> None:
    found = files()
    total = sum(max(size, _SMALLEST_FILE) for _, size, _ in found)
    for _, size, path in found:
        if total <= limit:
            return
        total -= max(size, _SMALLEST_FILE)
        with contextlib.suppress(OSError):
            os.remove(path)


def obstacle(source: Source, devices: Sequence[Device]) -> str:
    """Why a program cannot be cached; empty if it can."""
    if quirks.NEEDS_SOURCE in devices[0].quirks:
        return "the driver needs the source"
    if not folder():
        return "the cache is turned off"
    return source.includes.obstacle


class Entry:
    """The place of one program for some devices, or with `search`, of how it was tuned."""

    def __init__(
        self, where: str, source: Source, devices: Sequence[Device], search: bytes = b""
    ) -> None:
        self._folder = where
        drivers = [
            (d.platform.name, d.platform.version, d.name, d.version, d.driver_version)
            for d in devices
        ]
        setting = (__version__, _LAYOUT, drivers, build_variables())
        self._key = ascii(setting).encode() + source.identity + search
        name = f"{zlib.crc32(self._key):08x}{zlib.adler32(self._key):08x}"
        self._path = os.path.join(where, name + TUNED if search else name)

    @classmethod
    def of(cls, source: Source, devices: Sequence[Device], search: bytes = b"") -> Entry | None:
        return None if obstacle(source, devices) else cls(folder() or "", source, devices, search)

    def load(self) -> bytes | None:
        try:
            if not is_private(self._folder):
                return None
            with open(self._path, "rb") as file:
                data = file.read()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(self._path)
        return data[len(self._key) :] if data.startswith(self._key) else None

    def is_writable(self) -> bool:
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            return is_private(self._folder) and os.access(self._folder, os.W_OK)
        except OSError:
            return False

    def store(self, binaries: bytes) -> None:
        """Ask `is_writable` first."""
        temporary = f"{self._path}.{os.urandom(6).hex()}.tmp"
        with contextlib.suppress(OSError):
            try:
                with open(temporary, "xb", opener=_owner_only) as file:
                    file.write(self._key + binaries)
                os.replace(temporary, self._path)
            except BaseException:
                os.remove(temporary)
                raise
        evict(SIZE_LIMIT)


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
