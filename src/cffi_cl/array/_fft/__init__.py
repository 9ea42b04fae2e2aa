"""Fourier transforms by kernels."""
