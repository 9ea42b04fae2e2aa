"""The user's cache folder."""

import os
import sys


def user_cache() -> str:
    if sys.platform == "linux":
        # What platformdirs answers. Importing it would add a fifth to the time to a first result.
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        return os.path.join(home, "cffi_cl")
    import platformdirs

    return platformdirs.user_cache_dir("cffi_cl", appauthor=False)


def is_private(folder: str) -> bool:
    """Whether only this user can write to it, as they alone must where code is loaded from."""
    status = os.stat(folder)
    return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
