"""Run a Python program unchanged, and trace the OpenCL calls that cffi_cl makes for it."""

import argparse
import atexit
import sys

from cffi_cl.cli.scripts import add_script, command_of, run_script


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", help="a file; for Perfetto if it ends in .json (default: standard error)"
    )
    add_script(parser)


def run(options: argparse.Namespace) -> int:
    # The other commands need not load these.
    from cffi_cl._driver.discovery import installed
    from cffi_cl.proxy.tracing import Log, Tracer

    command_of(options)  # A mistyped name must not empty the output file.
    log = Log(options.output or sys.stderr)
    atexit.register(log.close)
    installed().interpose(lambda inner: Tracer(inner, log))
    return run_script(options)
