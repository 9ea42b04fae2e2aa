"""Finding out what a program's kernels take."""
