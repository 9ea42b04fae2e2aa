"""The `cffi-cl` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import codecs
import io
import os
import sys
from typing import Any

from cffi_cl._version import __version__
from cffi_cl.cli import bench, build, cache, check, demo, doctor, info, selftest, spirv, trace
from cffi_cl.errors import Error

_COMMANDS = (info, doctor, selftest, demo, build, check, bench, cache, spirv, trace)


def _escape(error: Any) -> tuple[str | bytes, int]:
    """A path's stray bytes go out as they came, and what the code page lacks as an escape."""
    try:
        return codecs.lookup_error("surrogateescape")(error)
    except UnicodeError:
        return codecs.lookup_error("backslashreplace")(error)


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("cffi_cl.escape", _escape)
        sys.stdout.reconfigure(errors="cffi_cl.escape")
    parser = argparse.ArgumentParser(prog="cffi-cl", description="OpenCL from pure Python.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        name = command.__name__.rpartition(".")[2]
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(run=command.run)
        command.configure(subparser)
    options = parser.parse_args(arguments)
    try:
        status = int(options.run(options))
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # As with `| head`. Python would flush again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (Error, OSError, ValueError, MemoryError) as error:
        print(f"cffi-cl: {error}", file=sys.stderr)
        return 1
