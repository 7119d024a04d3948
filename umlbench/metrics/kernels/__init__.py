"""The counting loops, compiled by numba.

numba notices a stale cache only through the kernel's own file, so a kernel's helpers live beside it.
"""
