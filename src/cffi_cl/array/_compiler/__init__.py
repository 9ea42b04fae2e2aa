"""From an expression to launched kernels."""
