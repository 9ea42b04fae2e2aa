"""Build a file of OpenCL C, and print the compiler's messages and the kernels' signatures."""

import argparse
import sys

import cffi_cl as cl
from cffi_cl.cli.common import add_device


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file")
    parser.add_argument("-D", action="append", default=[], metavar="MACRO[=VALUE]", dest="defines")
    parser.add_argument("-I", action="append", default=[], metavar="FOLDER", dest="folders")
    parser.add_argument(
        "--options", default="", metavar="TEXT", help="for the compiler: --options=-cl-std=CL3.0"
    )
    add_device(parser)


def run(options: argparse.Namespace) -> int:
    from cffi_cl._program.build.diagnostics import readable  # The other commands load less.

    parts = [define.partition("=") for define in options.defines]
    program = cl.Program.from_file(
        cl.Context(options.device),
        options.file,
        options=options.options,
        defines={macro: body if has_body else None for macro, has_body, body in parts},
        include_dirs=options.folders,
    )
    messages = "\n".join(readable(program.build_log, program._built.source))
    if "warning" in messages.lower():
        print(messages, file=sys.stderr)
    for name in sorted(program):
        print(f"kernel void {program[name].signature}")
    if not list(program):
        print(f"{options.file} built, and has no kernel", file=sys.stderr)
    return 0
