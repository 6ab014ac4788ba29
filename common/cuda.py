"""Asks the NVIDIA driver whether it can run a library that was built for some version of CUDA."""

import ctypes

NO_DRIVER = "there is no NVIDIA driver (libcuda.so.1 is not on the library path)"
NO_GPU = "the NVIDIA driver finds no GPU"

_CUDA_ERROR_NO_DEVICE = 100
# A driver runs every minor version of its major version of CUDA, and all older ones.
_MIN_DRIVER = {12: 525, 13: 580}


def driver_problem(built_for: str, cuda_12_build: str) -> str | None:
    """Why the driver cannot run a build for the CUDA version `built_for`, such as "13.0".

    `cuda_12_build` says how to get a build for CUDA 12, which suits an older driver.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return NO_DRIVER
    if (status := driver.cuInit(0)) == _CUDA_ERROR_NO_DEVICE:
        return NO_GPU
    if status:
        return f"the NVIDIA driver fails to start with CUDA error {status}; check `nvidia-smi`"
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    major, minor = divmod(version.value // 10, 100)
    needed = int(built_for.partition(".")[0])
    if major >= needed:
        return None
    target = f" to {_MIN_DRIVER[needed]} or later" if needed in _MIN_DRIVER else ""
    return (
        f"the NVIDIA driver supports CUDA {major}.{minor}, but this build needs CUDA {needed}; "
        f"upgrade the driver{target}" + (f", or {cuda_12_build}" if major >= 12 else "")
    )
