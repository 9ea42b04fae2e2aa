"""Options that several subcommands have."""

import argparse


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        metavar="QUERY",
        help='"gpu", "cpu", a position such as 0:1, or part of a name '
        "(default: $CFFI_CL_DEVICE, else the best device)",
    )
