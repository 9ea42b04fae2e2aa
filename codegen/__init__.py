"""Turns the Khronos headers into `cffi_cl._generated`: readers, one model, emitters."""
