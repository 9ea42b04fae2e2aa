"""Print the kernels of a SPIR-V module, or its disassembly."""

import argparse
import sys


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file")
    parser.add_argument("-d", "--disassemble", action="store_true", help="print the text form")


def run(options: argparse.Namespace) -> int:
    from cffi_cl import spirv  # The other commands need not load its tables.

    with open(options.file, "rb") as file:
        data = file.read(spirv.SIZE_LIMIT + 1)
    try:
        module = spirv.parse(data)
    except spirv.ParseError as error:
        raise ValueError(f"{options.file}: {error}") from None
    text = module.disassemble() if options.disassemble else ""
    if not options.disassemble:
        lines = ["SPIR-V {}.{}".format(*module.version)]
        lines += [f"needs {', '.join([*map(str, module.capabilities), *module.extensions])}"]
        for entry in module.entry_points:
            size = entry.required_local_size
            lines.append(f"kernel {entry}" + f"  local_size={size}" * bool(size))
        for constant in module.spec_constants:
            lines.append(
                f"constant {constant.id}: {constant.type.name} {constant.name} = {constant.default}"
            )
        text = "\n".join(lines) + "\n"
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    return 0
