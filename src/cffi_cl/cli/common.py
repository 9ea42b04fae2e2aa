"""What several subcommands have in common."""

import argparse
import os
import subprocess
import sys


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        metavar="QUERY",
        help='"gpu", "cpu", a position such as 0:1, or part of a name '
        "(default: $CFFI_CL_DEVICE, else the best device)",
    )


def in_units(nbytes: float) -> str:
    """Such as `1.5 GiB`."""
    power = min(max(int(nbytes).bit_length() - 1, 0) // 10, 4)
    return f"{nbytes / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def print_table(rows: list[list[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def run_apart(module: str, arguments: list[str], timeout: float) -> tuple[str, str]:
    """Run a module of this package in a new process, since a driver may crash or hang one.

    Returns its output, and how it ended if that was not well.
    """
    # -P keeps the current folder's files from being imported; no cache may hide a broken compiler.
    command = [sys.executable, "-P", "-m", f"cffi_cl.cli.{module}", *arguments]
    environment = os.environ | {"CFFI_CL_CACHE_DIR": "off"}
    try:
        ended = subprocess.run(command, capture_output=True, timeout=timeout, env=environment)
    except subprocess.TimeoutExpired as expired:
        return (expired.stdout or b"").decode(errors="replace"), f"no answer in {timeout:g} s"
    code, said = ended.returncode, ended.stderr.decode(errors="replace").strip().splitlines()[-1:]
    status = f"{code:#x}" if code > 255 else code  # As Windows names its crashes.
    how = f"was killed by signal {-code}" if code < 0 else f"ended with status {status}"
    problem = ": ".join([f"the process {how}", *said]) if code else ""
    return ended.stdout.decode(errors="replace"), problem
