import errno
from pathlib import Path

import pytest

from xpnlp.errors import InputError
from xpnlp.io.folders import export_folder


def export(path, files, kind="one", overwrite=False):
    with export_folder(path, kind, overwrite) as folder:
        for name, text in files.items():
            (folder / name).write_text(text)


def content(folder):
    return {
        file.name: file.read_text() for file in folder.iterdir() if file.name != ".xpnlp-export"
    }


def test_an_export_replaces_an_earlier_one_and_keeps_what_the_user_added(tmp_path):
    out = tmp_path / "out"
    export(out, {"a": "old", "stale": "old"})
    (out / "README.md").write_text("mine")
    export(out, {"a": "new"})
    assert content(out) == {"a": "new", "README.md": "mine"}
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize("is_another_kind", [False, True])
def test_a_folder_of_other_things_needs_overwrite_and_keeps_the_rest(tmp_path, is_another_kind):
    if is_another_kind:
        export(tmp_path, {"theirs": ""}, kind="another")
    mine = {"a": "mine", "notes": "mine"}
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="--overwrite"), export_folder(tmp_path, "one"):
        pytest.fail("the work began")
    assert content(tmp_path).items() >= mine.items()
    export(tmp_path, {"a": "new"}, overwrite=True)
    assert content(tmp_path) == {"a": "new", "notes": "mine"}


def test_no_file_gives_way_to_a_folder_nor_a_folder_to_a_file(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/mine").write_text("mine")
    for path in tmp_path, tmp_path / "a/mine":
        with pytest.raises(InputError, match="folder"):
            export(path, {"a": "new"}, overwrite=True)
    assert content(tmp_path / "a") == {"mine": "mine"}


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_export_leaves_nothing(tmp_path, fault):
    with pytest.raises(type(fault)), export_folder(tmp_path / "out", "one") as folder:
        (folder / "a").write_text("half")
        raise fault
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("moves", range(6))
def test_an_interrupted_swap_leaves_the_earlier_export(tmp_path, monkeypatch, moves):
    export(tmp_path, old := {"a": "old", "b": "old"})
    rename, counter = Path.rename, iter(range(99))

    def interrupted(source, target):
        if next(counter) == moves:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export(tmp_path, {"a": "new", "b": "new"})
    assert content(tmp_path) == old


def test_a_folder_has_one_writer_and_a_parent(tmp_path):
    with export_folder(tmp_path / "out", "one"), pytest.raises(InputError, match="another run"):
        export(tmp_path / "out", {})
    with pytest.raises(FileNotFoundError, match=r"cannot write.*typo"):
        export(tmp_path / "typo/out", {})
