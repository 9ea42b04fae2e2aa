"""Run a Python program unchanged, and trace the OpenCL calls that cffi_cl makes for it."""

import argparse
import atexit
import os
import runpy
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", help="a file; for Perfetto if it ends in .json (default: standard error)"
    )
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)


def run(options: argparse.Namespace) -> int:
    # The other commands need not load these.
    from cffi_cl._driver.discovery import installed
    from cffi_cl.proxy.tracing import Log, Tracer

    os.stat(options.script)
    log = Log(options.output or sys.stderr)
    atexit.register(log.close)
    installed().interpose(lambda inner: Tracer(inner, log))
    sys.argv = [options.script, *options.arguments]
    sys.path.insert(0, os.path.dirname(os.path.abspath(options.script)))
    try:
        runpy.run_path(options.script, run_name="__main__")
    except Exception as error:  # The program's own, so it keeps its traceback.
        sys.excepthook(type(error), error, error.__traceback__)
        return 1
    return 0
