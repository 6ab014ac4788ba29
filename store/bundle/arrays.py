"""Opens the NumPy files of a bundle."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def load_mapped(path: Path) -> NDArray[Any]:
    """Memory-map an array, so that processes that open the same file share its pages."""
    return np.asarray(np.load(path, mmap_mode="r"))
