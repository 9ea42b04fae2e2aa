"""Writes the JSON trace format that Perfetto and chrome://tracing open."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TextIO


class TraceWriter:
    """Writes spans as they come. The viewers open a file that was never closed, too."""

    def __init__(self, file: TextIO) -> None:
        import json  # Only those who trace pay for its import.

        self._encode = json.dumps
        self._file = file
        self._separator = "\n"
        file.write("[")

    def span(
        self,
        name: str,
        category: str,
        row: int,
        start: float,
        seconds: float,
        details: Mapping[str, str] | None = None,
    ) -> None:
        record = {"name": name, "cat": category, "ph": "X", "pid": 1, "tid": row}
        record |= {"ts": start * 1e6, "dur": seconds * 1e6, "args": details or {}}
        self._file.write(self._separator + self._encode(record))
        self._separator = ",\n"

    def close(self) -> None:
        self._file.write("\n]\n")
