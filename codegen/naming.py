"""Python names for C names. Each follows from its C name alone, so new headers rename nothing."""

import keyword

from codegen.model import Group


def class_name(c_name: str) -> str:
    """`cl_device_type` gives `DeviceType`, and `CL_INVALID_VALUE` gives `InvalidValue`."""
    return "".join(word.capitalize() for word in c_name.split("_")[1:])


def identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def member_names(group: Group) -> dict[str, str]:
    """Each constant's name less the leading words that its group's name has already."""
    names: dict[str, str] = {}
    for constant in group.members:
        words = constant.name.split("_")[1:]
        for group_word in group.name.upper().split("_")[1:]:
            # "ADDRESS" belongs to cl_addressing_mode.
            repeats = group_word in (words[0], f"{words[0]}ING")
            if repeats and len(words) > 1 and not words[1][0].isdigit():
                del words[0]
        short = "_".join(words)
        is_usable = short.isidentifier() and short not in names.values()
        names[constant.name] = short if is_usable else constant.name
    return names


def origin(needs: str) -> str:
    """A version of OpenCL or an extension, as a docstring names it."""
    return f"OpenCL {needs}" if needs[0].isdigit() else f"`{needs}`"
