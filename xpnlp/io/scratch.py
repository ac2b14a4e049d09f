"""Temporary folders that do not pile up, even if their process is killed.

An owner holds a lock on a file in its folder. Whoever next makes a folder in the same place removes
those that nobody holds.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xpnlp.io.locks import try_lock

_PREFIX, _LOCK = ".xpnlp-scratch-", "lock"
_SECONDS_TO_LOCK = 60


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new folder in `parent`, or else in the system's folder for temporary files."""
    parent = parent or Path(tempfile.gettempdir())
    _sweep(parent)
    folder, owner = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)), os.getpid()
    try:
        with (folder / _LOCK).open("xb") as lock:
            try_lock(lock)
            yield folder
    finally:
        if os.getpid() == owner:  # A forked child must leave it to its parent.
            shutil.rmtree(folder, ignore_errors=True)


def is_scratch(path: Path) -> bool:
    """Whether a path is that of a scratch folder."""
    return path.name.startswith(_PREFIX)


def _sweep(parent: Path) -> None:
    names: list[str] = []
    with suppress(OSError):
        names = [name for name in os.listdir(parent) if name.startswith(_PREFIX)]  # noqa: PTH208
    for folder in map(parent.joinpath, names):
        with suppress(OSError):  # It is gone already, or it is another user's.
            if _is_abandoned(folder):
                shutil.rmtree(folder)


def _is_abandoned(folder: Path) -> bool:
    is_empty = all(entry.name == _LOCK for entry in folder.iterdir())
    # An owner that has written nothing may not have taken its lock yet.
    is_new = is_empty and time.time() - folder.stat().st_mtime < _SECONDS_TO_LOCK
    if is_new or folder.is_symlink():
        return False
    with (folder / _LOCK).open("ab") as lock:
        return try_lock(lock) is True
