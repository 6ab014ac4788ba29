"""Tells glibc's allocator when to give memory back to the kernel. Elsewhere it does nothing."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_MIB = 1 << 20
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory(mebibytes: int) -> None:
    """Keep this much freed memory, so that each batch need not fault its arrays in again."""
    if _libc:
        # Older glibc versions refuse a threshold above 32 MiB, so that one is set first.
        for size in (32, mebibytes):
            _libc.mallopt(_MMAP_THRESHOLD, min(size, 128) * _MIB)
        _libc.mallopt(_TRIM_THRESHOLD, mebibytes * _MIB)


def return_freed_memory() -> None:
    if _libc:
        _libc.malloc_trim(0)
