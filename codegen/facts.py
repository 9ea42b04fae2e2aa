"""What the headers do not say, from the tables beside this file."""

import tomllib
from pathlib import Path
from typing import Any


def _load(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


_GROUPS = _load("groups.toml")
_QUERIES = _load("queries.toml")

HEADING_GROUPS: dict[str, str] = _GROUPS["by_heading"]
NAME_GROUPS: dict[str, str] = _GROUPS["by_name"]
NOT_GROUPS: list[str] = _GROUPS["not_groups"]

RESULT_TYPES = {
    f"CL_{name}": ctype for ctype, names in _QUERIES["types"].items() for name in names.split()
}
VARYING: list[str] = _QUERIES["varying"]
NULLABLE: list[str] = _QUERIES["nullable"]
ATTRIBUTES: dict[str, str] = _QUERIES["attributes"]
WRAPPERS: dict[str, str] = _QUERIES["wrappers"]
MEANINGS: dict[str, str] = {f"CL_{name}": text for name, text in _load("meanings.toml").items()}
