"""Show the cache of built programs, or clear it."""

import argparse

from cffi_cl.cli.common import in_units


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove every entry")


def run(options: argparse.Namespace) -> int:
    from cffi_cl._program.build import cache  # The other commands load less.

    def contents() -> str:
        files = cache.files()
        programs = sum(not path.endswith((".builds", ".tmp", cache.TUNED)) for *_, path in files)
        searches = sum(path.endswith(cache.TUNED) for *_, path in files)
        tuned = f" and {searches} tuned launch(es)" if searches else ""
        return f"{programs} program(s){tuned}, {in_units(sum(size for _, size, _ in files))}"

    if (folder := cache.folder()) is None:
        print("The cache is turned off by CFFI_CL_CACHE_DIR.")
        return 0
    print(f"{folder}: {contents()} of at most {in_units(cache.SIZE_LIMIT)}")
    if options.clear:
        cache.evict(0)
        if cache.files():
            raise OSError(f"could not remove {contents()} from {folder}")
        print("Cleared.")
    return 0
