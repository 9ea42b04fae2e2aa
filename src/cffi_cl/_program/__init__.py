"""Programs, their signatures, and launching their kernels."""
