"""Build a file of OpenCL C, and print the compiler's warnings and each kernel's needs."""

import argparse
import sys
import warnings

import cffi_cl as cl
from cffi_cl.cli.common import add_device, in_units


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
    # The log is printed instead, as it also has the columns and the compiler's notes.
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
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
        info = program[name].work_group_info()
        print(f"kernel void {program[name].signature}")
        print(
            f"    local memory {in_units(info.local_mem_size)}, "
            f"private memory {in_units(info.private_mem_size)}, "
            f"work-groups of up to {info.size}"
        )
    if not list(program):
        print(f"{options.file} built, and has no kernel", file=sys.stderr)
    return 0
