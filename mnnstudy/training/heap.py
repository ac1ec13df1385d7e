"""Keep a step's memory for the next step."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, so each step faults them in anew.

    This cannot be undone.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**26)
        mallopt(_M_TRIM_THRESHOLD, 2**29)
