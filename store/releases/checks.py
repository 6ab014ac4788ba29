"""The checks that a bundle must pass before it is published."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from ...common.errors import InputError, UnreadableError
from ..bundle.folder import ITEM_SIDE, Bundle, item_side_files
from ..bundle.format_1 import array_file
from ..bundle.items import ItemSide
from ..bundle.manifest import Manifest
from .release import Release

_ID_HASHES = f"{ITEM_SIDE}/{array_file('id_hashes')}"
_MIN_SHARED_ITEMS = 0.5
# Deleting an erased user from the log itself may move its end back a little.
_END_TOLERANCE_SECONDS = 600


def require_loadable(bundle: Bundle) -> None:
    """Load the item side as a replica would: from the files that the manifest lists."""
    with tempfile.TemporaryDirectory(prefix="kni-publish-") as folder:
        for name in item_side_files(bundle.manifest):
            Path(folder, Path(name).name).symlink_to((bundle.path / name).absolute())
        try:
            ItemSide.load(Path(folder))
        except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"a server could not load {bundle.path} ({type(error).__name__}: {error}); "
                "train it again with this version of kni"
            ) from error


def require_no_regression(bundle: Bundle, live: Release) -> None:
    """Refuse a bundle that is probably worse than the live release."""
    try:
        reason = _regression(bundle, live)
    except (UnreadableError, InputError):
        return  # The live release is damaged, so any replacement is welcome.
    if reason:
        raise InputError(f"{bundle.path} {reason}; publish it with --force if you want it anyway")


def _regression(bundle: Bundle, live: Release) -> str | None:
    if bundle.manifest.lost_to_popularity:
        return "ranked its validation rows worse than plain popularity did"
    new, old = bundle.manifest, live.manifest
    reasons = [
        f"has {new.counts[name]:,} {name} where the live release has {old.counts[name]:,}"
        for name in ("users", "likes")
        if 2 * new.counts[name] <= old.counts[name]
    ]
    new_ends, old_ends = _ends(new), _ends(old)
    # The logs are compared by themselves too, because one fresh event would hide their end.
    for kind in sorted(new_ends.keys() & old_ends.keys() & {"all", "logs"}):
        if new_ends[kind] < old_ends[kind] - _END_TOLERANCE_SECONDS:
            times = (datetime.fromtimestamp(ends[kind], UTC) for ends in (new_ends, old_ends))
            ending = (
                "ends on {:%Y-%m-%d %H:%M} UTC, before the live release's {:%Y-%m-%d %H:%M} UTC"
            )
            reasons.append(ending.format(*times))
            break
    if reasons and _same_catalogue(bundle, live):
        return f"may come from a truncated log: its data {' and '.join(reasons)}"
    return None


def _ends(manifest: Manifest) -> dict[str, float]:
    if manifest.data_ends:
        return manifest.data_ends | {"all": max(manifest.data_ends.values())}
    # The cutoff of a log that ran into the future says nothing of where the log really ended.
    return {"all": manifest.cutoff} if 0 < manifest.cutoff == manifest.serving.trained_until else {}


def _same_catalogue(bundle: Bundle, live: Release) -> bool:
    new, old = np.load(bundle.path / _ID_HASHES), live.id_hashes()
    return len(np.intersect1d(new, old)) >= _MIN_SHARED_ITEMS * min(len(new), len(old))
