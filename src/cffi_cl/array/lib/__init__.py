"""What NumPy keeps in `numpy.lib`."""

from cffi_cl.array.lib import stride_tricks as stride_tricks
