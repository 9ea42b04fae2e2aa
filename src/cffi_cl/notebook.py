"""The `%%opencl` cell magic, for IPython and Jupyter: `%load_ext cffi_cl` adds it."""

from __future__ import annotations

import argparse
import shlex
from typing import Any, NoReturn

from cffi_cl._program.program import Program
from cffi_cl._runtime.defaults import default_queue
from cffi_cl._runtime.queue import Queue
from cffi_cl.errors import Error


def load_ipython_extension(shell: Any) -> None:
    """Add the `%%opencl` cell magic to an IPython shell. `%load_ext cffi_cl` calls this."""
    from IPython.core.error import UsageError  # IPython is no dependency of ours.

    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise UsageError(f"%%opencl: {message}")

    parser = Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("--queue", default="queue")
    parser.add_argument("--program")

    def opencl(line: str, cell: str) -> None:
        """Build the cell as OpenCL C, and define each kernel under its own name.

        %%opencl [--queue NAME] [--program NAME] [-D MACRO=VALUE] [-I FOLDER] [compiler options]

        The kernels are for the queue in the variable `queue`, or NAME. If there is no `queue`,
        it is set to that of arrays. --program also keeps the Program, under NAME.
        """
        names = shell.user_ns
        try:
            chosen, options = parser.parse_known_args(shlex.split(line))
            if chosen.queue == "queue" and "queue" not in names:
                names["queue"] = default_queue()
            if not isinstance(queue := names.get(chosen.queue), Queue):
                raise ValueError(f"`{chosen.queue}` is not a cl.Queue; name one with --queue")
            # The first line is the magic's own, so the compiler's numbers are the cell's.
            program = Program(queue.context, f"\n{cell}", options=options)
        except (Error, ValueError) as error:
            raise UsageError(str(error)) from None
        shell.push({name: program[name] for name in program})
        if chosen.program:
            shell.push({chosen.program: program})
        for name in program:
            print(f"kernel void {program[name].signature}")

    shell.register_magic_function(opencl, "cell")
