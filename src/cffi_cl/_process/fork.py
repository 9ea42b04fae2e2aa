"""What a forked child must do. It has none of its parent's threads, the drivers' included."""

import os
from collections.abc import Callable


def in_child(action: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)
