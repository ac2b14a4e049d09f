"""Writing the folder of an exported model, whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xpnlp.errors import InputError
from xpnlp.io.files import PathLike, flush_to_disk
from xpnlp.io.locks import lock_file
from xpnlp.io.scratch import is_scratch, scratch_folder

_MANIFEST = ".xpnlp-export"  # The kind of the export, and then its files, one on each line.
_LOCK = ".xpnlp.lock"


@contextmanager
def export_folder(path: PathLike, kind: str, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, its files appear in the folder at `path`.

    They replace an earlier export of the same `kind`. A folder of other things is refused unless
    `overwrite`, and even then it loses only an earlier export and files of the same names.
    """
    target = Path(path).resolve()  # Write through a link, not over it.
    if os.fspath(path) == "-" or (target.exists() and not target.is_dir()):
        raise InputError(f"cannot write {path}: an export is a folder, and that is not one")
    # The folder above one that exists may be read-only, or on another disk.
    home = target if target.exists() else target.parent
    lock = home / (_LOCK if home == target else f".{target.name[:200]}.lock")
    try:
        with lock_file(lock) as is_ours, scratch_folder(home) as scratch:
            if not is_ours:
                raise InputError(f"another run is writing {path}; wait for it, or write elsewhere")
            old_kind, old_names = _read_manifest(target)
            if _names_in(target) and old_kind != kind and not overwrite:
                raise InputError(
                    f"{path} holds other files, which this may replace; name a new folder, or add "
                    "--overwrite"
                )
            new = scratch / "new"
            new.mkdir()
            yield new
            _finish(new, kind)
            if target.exists():
                _swap_files(new, target, old_names, spare=scratch)
            else:
                new.rename(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot write: {error.strerror}", os.fspath(path)) from error


def _names_in(folder: Path) -> set[str]:
    entries = folder.iterdir() if folder.exists() else []
    return {entry.name for entry in entries if entry.name != _LOCK and not is_scratch(entry)}


def _read_manifest(folder: Path) -> tuple[str | None, set[str]]:
    if not (folder / _MANIFEST).is_file():
        return None, set()
    kind, *names = (folder / _MANIFEST).read_text("utf-8", "replace").split("\n")
    return kind, set(names)


def _finish(folder: Path, kind: str) -> None:
    """Add the manifest, and put every file on the disk."""
    manifest = folder / _MANIFEST
    manifest.write_text("\n".join([kind, *sorted(_names_in(folder)), ""]), "utf-8")
    for file in folder.iterdir():
        flush_to_disk(file)
        with suppress(OSError):  # CIFS and WSL's drives may have no modes.
            shutil.copymode(manifest, file)  # safetensors makes its files private.


def _swap_files(new: Path, target: Path, old_names: set[str], spare: Path) -> None:
    """Move all the old files out before any new one comes in, so that the two are never mixed."""
    leaving = sorted(_names_in(target) & (old_names | _names_in(new)))
    for name in leaving:
        if (target / name).is_dir():
            raise InputError(f"cannot write {target / name}: it is a folder; export elsewhere")
    moves = [(target / name, spare / f"old-{name}") for name in leaving]
    moves += [(new / name, target / name) for name in sorted(_names_in(new))]
    try:
        for source, destination in moves:
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if not os.path.lexists(source):
                destination.rename(source)
        raise
