"""Views with unusual strides, under the name that NumPy has for them."""

from cffi_cl.array._numpy.editing import sliding_window_view

__all__ = ["sliding_window_view"]
