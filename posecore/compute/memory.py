"""How this process takes memory from the system."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def keep_freed_memory(*, everything: bool = False) -> None:
    """Have glibc reuse large blocks. Otherwise each step faults its temporaries in again, at half the speed.

    It keeps up to 128 MB, or for a long job `everything`. That holds for the whole process and cannot be undone, so
    only the command line and Posewright's own workers call this. Your own script may too.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL("libc.so.6")
    if everything:
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    else:
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**27)
