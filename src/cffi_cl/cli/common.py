"""What several subcommands have in common."""

import argparse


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
