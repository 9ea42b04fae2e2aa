"""Finds the line of the user's program that called the library."""

import os
import sys
from types import FrameType
from typing import NamedTuple

_OURS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, "<cffi_cl", "<frozen")


class Line(NamedTuple):
    file: str
    number: int


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_OURS)


def callers_line() -> Line:
    frame = sys._getframe()
    while frame.f_back and is_ours(frame):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)
