"""Run a Python program unchanged, and find the mistakes that its kernels make."""

import argparse
import faulthandler
import os
import sys
import threading

from cffi_cl._process import exit
from cffi_cl.cli.scripts import add_script, run_script
from cffi_cl.errors import KernelFault


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--simulate",
        action="store_true",
        help="run on Oclgrind, which is slow, and also finds stray reads, races and bad barriers",
    )
    add_script(parser)


def run(options: argparse.Namespace) -> int:
    # The other commands need not load these.
    from cffi_cl._checker import unheard
    from cffi_cl._driver import check_mode

    if options.simulate:
        check_mode.find_simulator()
    os.environ[check_mode.VARIABLE] = "simulate" if options.simulate else "1"
    # A kernel that reaches far outside its memory can crash a CPU driver. This shows its launch.
    if sys.__stderr__ and not faulthandler.is_enabled():
        faulthandler.enable(sys.__stderr__)
    ended_threads: list[KernelFault] = []
    report = threading.excepthook

    def note(ending: threading.ExceptHookArgs) -> None:
        if isinstance(ending.exc_value, KernelFault):
            ended_threads.append(ending.exc_value)
        report(ending)

    threading.excepthook = note
    try:
        if status := run_script(options):
            return status
    except SystemExit as ending:
        if ending.code:
            raise
    # Python would wait for the program's threads only once the status is settled.
    threading._shutdown()  # type: ignore[attr-defined]
    if exit.is_prompt():  # Ctrl-C gave up on a running kernel, which so has not passed.
        return 130
    for fault in (faults := unheard.take()):
        print(f"cffi-cl: nothing waited for this fault: {fault}", file=sys.stderr)
    return 1 if faults or ended_threads else 0
