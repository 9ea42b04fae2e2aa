"""Writes the table of quirks into docs/drivers.md. With --check it only compares."""

import re
import sys
from pathlib import Path

from cffi_cl._driver.quirks import TABLE, Driver

PAGE = Path(__file__).parent.parent / "docs" / "drivers.md"
_PLACE = re.compile(r"(?s)(<!-- Generated from quirks\.py.*?-->\n).*?(<!-- End of the table)")


def _named(driver: Driver) -> str:
    fixed = f" (fixed in {'.'.join(map(str, driver.fixed_in))})" if driver.fixed_in else ""
    return f"{driver.name} {' and '.join(driver.seen_in)}{fixed}"


def table() -> str:
    rows = ["| Quirk | Kind | Seen in | Symptom, and what the library does |", "|---|---|---|---|"]
    for name, quirk in TABLE.items():
        seen = "; ".join(map(_named, quirk.drivers))
        text = f"{quirk.symptom} {quirk.cure}".strip()
        rows.append(f"| `{name}` | {quirk.kind} | {seen} | {text} |")
    return "\n".join(["", *rows, "", ""])


def main(arguments: list[str]) -> int:
    old = PAGE.read_text(encoding="utf-8")
    new, places = _PLACE.subn(lambda found: found[1] + table() + found[2], old)
    if not places or (new != old and "--check" in arguments):
        print(f"error: the table in {PAGE} is missing, or needs `make regen`", file=sys.stderr)
        return 1
    if new != old:
        PAGE.write_text(new, encoding="utf-8", newline="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
