"""The `cffi_cl` logger."""

import sys


def debug(message: str, *arguments: object) -> None:
    # Importing `logging` would add a tenth to start-up, and nobody listens until someone has.
    if logging := sys.modules.get("logging"):
        logging.getLogger("cffi_cl").debug(message, *arguments, stacklevel=2)
