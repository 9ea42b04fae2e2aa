"""cffi_cl beside PyOpenCL, CuPy and plain C, in one run: `make bench`."""
