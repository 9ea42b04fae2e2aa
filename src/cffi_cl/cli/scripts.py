"""Runs the user's program in this process, as `python` would."""

import argparse
import builtins
import os
import pkgutil
import runpy
import sys
from types import ModuleType

from cffi_cl._process import exit


def add_script(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="SCRIPT is a module, as with python -m"
    )
    # As two arguments, they would lose a `--` between them.
    parser.add_argument(
        "words", metavar="SCRIPT", nargs=argparse.PARSER, help="the program, and then its arguments"
    )


def command_of(options: argparse.Namespace) -> list[str]:
    """The script and its arguments. Raises `OSError` if there is no such file."""
    words: list[str] = options.words[1:] if options.words[0] == "--" else options.words
    if not options.is_module:
        os.stat(words[0])
    return words


def run_script(options: argparse.Namespace) -> int:
    """Returns the program's status, unless it raises `SystemExit`."""
    sys.argv = command_of(options)
    # `runpy.run_path` would take the module away again, while threads and exit handlers need it.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    try:
        _execute(sys.argv[0], options.is_module, main)
    except SystemExit:
        raise
    except BaseException as error:
        traceback = error.__traceback__
        while traceback and traceback.tb_frame.f_globals is globals():
            traceback = traceback.tb_next
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        exit.note_interrupt(lambda: True)  # As when it is uncaught, the exit waits for no kernel.
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _execute(script: str, is_module: bool, main: ModuleType) -> None:
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    if not sys.flags.safe_path:  # That entry is for this command's own siblings.
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(script))
    if is_module:
        run_module(script)
    elif pkgutil.get_importer(path := os.path.abspath(script)):  # A folder or a zip file.
        sys.path[: not sys.flags.safe_path] = [path]
        run_module("__main__", alter_argv=False)
    else:
        main.__file__ = path
        with open(path, "rb") as file:
            code = pkgutil.read_code(file) if script.endswith(".pyc") else None
            code = code or compile(file.read(), script, "exec", dont_inherit=True)
        exec(code, vars(main))
