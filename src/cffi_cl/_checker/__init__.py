"""Finds kernels' mistakes in an unchanged program. It is loaded only if `CFFI_CL_CHECK` is set.

A checked kernel runs on *shadows*: copies of its arguments' memory, each between two guard *zones*.
Afterwards the zones are compared with their pattern, and what the kernel changed is written back.
Memory that was allocated between zones is its own shadow. That is so for shared memory, which must
keep its address, and on a CPU for a large buffer or aligned array, which would be slow to copy.
"""
