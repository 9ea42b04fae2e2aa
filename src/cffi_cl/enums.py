"""An enum per group of constants: `DeviceType.GPU`, `MemFlags.READ_ONLY`, `ChannelOrder.RGBA`.

Members are ints, print as names, and stand for values that the headers do not know too.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cffi_cl._generated.enums import *  # noqa: F403
else:
    from cffi_cl._generated.enums import __all__, __getattr__  # noqa: F401

    def __dir__() -> list[str]:
        return __all__
