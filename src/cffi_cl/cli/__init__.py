"""The `cffi-cl` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import sys

from cffi_cl._version import __version__
from cffi_cl.cli import demo, spirv, trace
from cffi_cl.errors import Error

_COMMANDS = (demo, spirv, trace)


def main(arguments: list[str] | None = None) -> int:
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
        return int(options.run(options))
    except KeyboardInterrupt:
        return 130
    except (Error, OSError, ValueError) as error:
        print(f"cffi-cl: {error}", file=sys.stderr)
        return 1
