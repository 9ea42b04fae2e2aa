"""Test a device against known answers, and print a report for a bug tracker."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import cffi_cl as cl
from cffi_cl.cli import common

Outcome = tuple[str, str, str]
"""A check's name, its verdict, and the reason for that."""


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_device(parser)
    parser.add_argument(
        "--timeout", type=float, default=120, metavar="SECONDS", help="for each group (120)"
    )


def run(options: argparse.Namespace) -> int:
    # Every command imports this module, and the others need none of these.
    from cffi_cl._runtime.selection import positions
    from cffi_cl.cli.known_answers import GROUPS

    device, start = cl.select_device(options.device), time.monotonic()
    position = next(place for place, other in positions().items() if other is device)
    outcomes: list[Outcome] = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4), "cffi_cl selftest") as pool:
        ran = pool.map(lambda group: _run_group(group, position, options.timeout), GROUPS)
        for group, own in zip(GROUPS, ran, strict=True):
            outcomes += [(f"{group}: {name}", verdict, why) for name, verdict, why in own]
            has_failed = any(verdict == "FAILED" for _, verdict, _ in own)
            print(f"{'FAILED' if has_failed else 'ok':7}{group}", flush=True)
    _report(device, outcomes, time.monotonic() - start)
    return int(any(verdict == "FAILED" for _, verdict, _ in outcomes))


def _run_group(group: str, position: str, timeout: float) -> list[Outcome]:
    from cffi_cl.cli.known_answers import GROUPS, PREFIX

    output, ending = common.run_apart("known_answers", [group, position], timeout)
    found = {name: (name, "not run", "") for name in GROUPS[group]}
    for line in re.findall(f"(?m)^{PREFIX}(.*)", output):
        name, verdict, why = json.loads(line)
        found[name] = (name, verdict, why or ending * (verdict == "FAILED"))
    if ending and all(why != ending for _, _, why in found.values()):
        found[""] = ("its process", "FAILED", ending)
    return list(found.values())


def _report(device: cl.Device, outcomes: list[Outcome], seconds: float) -> None:
    import cffi
    import numpy

    verdicts = [verdict for _, verdict, _ in outcomes]
    counts = ", ".join(
        f"{verdicts.count(verdict)} {verdict}" for verdict in dict.fromkeys(verdicts)
    )
    versions = f"NumPy {numpy.__version__}, cffi {cffi.__version__}"
    rows = {
        "cffi_cl": f"{cl.__version__}, Python {platform.python_version()}, {versions}",
        "system": platform.platform(),
        "platform": f"{device.platform.name}, {device.platform.version}",
        "device": f"{device.name} ({device.kind}), {device.version}",
        "driver": device.driver_version,
        "quirks": ", ".join(sorted(device.quirks)) or "none",
        "result": f"{counts}, in {seconds:.0f} s",
    }
    rest = [(verdict, f"{name}. {why}") for name, verdict, why in outcomes if verdict != "ok"]
    print("\nFor a bug report:\n\n```text")
    for label, text in [*rows.items(), *rest]:
        print(textwrap.fill(text, 100, initial_indent=f"{label:10}", subsequent_indent=" " * 10))
    print("```")
