"""Settings for a process that does one long job and nothing else."""

import atexit
import gc

from .memory import keep_freed_memory


def prepare_process() -> None:
    """Call it before the large libraries are imported."""
    # Imports make hundreds of thousands of objects and hardly any garbage.
    gc.set_threshold(200_000)
    keep_freed_memory(mebibytes=1024)
    # Python would otherwise search all those objects for cycles several times on its way out.
    atexit.register(gc.freeze)
