import errno
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

import xpnlp
from xpnlp.kernels.cpu.jit import kernel, subroutine, typed_kernel

DRAW = """
import numpy as np
from xpnlp.kernels.cpu.jit import kernel
from xpnlp.kernels.random import random_bits

@kernel
def draw():
    return random_bits(np.uint64(1), np.uint64(3))

print(draw(), "loaded" if draw.stats.cache_hits else "compiled")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def times(factor):
    """A new function each time, which like a new process knows only what is on disk."""
    return kernel(lambda x: x * factor)


def test_each_constant_and_type_has_its_own_entry(folder):
    for loaded in (False, True):
        for factor, x in (2, 7), (3, 7), (3, 0.5), (2.5, 7):
            function = times(factor)
            assert function(x) == factor * x
            assert bool(function.stats.cache_hits) == loaded


def test_writers_that_did_not_see_each_other_never_swap_kernels(folder, tmp_path_factory):
    times(50)(1)
    aside = shutil.move(next(folder.iterdir()), tmp_path_factory.mktemp("aside"))
    times(100)(1)
    # Of the first writer's files, only the largest lands after the second's.
    late = max(files_in(Path(aside)), key=lambda path: path.stat().st_size)
    shutil.copy(late, next(folder.iterdir()))
    assert (times(100)(1), times(50)(1)) == (100, 50)


def test_a_piece_with_constants_is_told_apart_too(folder):
    def through_a_piece(factor):
        piece = subroutine(lambda x: x * factor)
        return kernel(lambda x: piece(x))

    assert [through_a_piece(factor)(1) for factor in (2, 3)] == [2, 3]
    again = through_a_piece(2)
    assert again(1) == 2 and again.stats.cache_hits


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda content: content[:-99], lambda content: content.swapcase()],
    ids=["empty", "cut", "altered"],
)
def test_a_damaged_file_is_compiled_again_and_mended(folder, damage):
    times(2)(1)
    for path in files_in(folder):
        path.write_bytes(damage(path.read_bytes()))
    assert times(2)(4) == 8
    mended = times(2)
    assert mended(4) == 8 and mended.stats.cache_hits


def test_a_full_disk_names_the_folder_and_the_kernel_runs(folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", refuse)
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.warns(UserWarning, match=re.escape(str(folder)) + ".*No space") as caught:
        assert (times(2)(4), times(3)(4)) == (8, 12)
    assert len(caught) == 1


def test_threads_that_start_together_compile_one_kernel(folder):
    @typed_kernel(numba.int64[::1])
    def double(x):
        x[0] *= 2

    rows = np.arange(4, dtype=np.int64).reshape(4, 1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(double, rows))
    assert rows.ravel().tolist() == [0, 2, 4, 6]
    assert len(files_in(folder)) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_another_thread_compiles_can_compile(folder):
    started = threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            started.set()
            time.sleep(0.3)

    threading.Thread(target=compile_slowly).start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(times(3)(4)))
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 12


@pytest.fixture
def run_in_a_copy(tmp_path, monkeypatch):
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(xpnlp.__file__).parent, tmp_path / "xpnlp", ignore=skipped)
    (tmp_path / "draw.py").write_text(DRAW)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "check": True}
    return lambda: subprocess.run([sys.executable, "draw.py"], **options)


def test_only_a_change_to_code_that_a_kernel_takes_in_recompiles_it(tmp_path, run_in_a_copy):
    number, _ = run_in_a_copy().stdout.split()
    (tmp_path / "xpnlp/kernels/cpu/top_scores.py").write_text("")
    assert run_in_a_copy().stdout.split() == [number, "loaded"]
    source = tmp_path / "xpnlp/kernels/random.py"
    source.write_text(source.read_text().replace("0x9E37", "0x1E37") + "\n")
    assert run_in_a_copy().stdout.split()[0] != number
    assert len(list(tmp_path.glob("__pycache__/draw.*"))) == 1  # The stale file is gone.


def test_without_a_writable_cache_it_warns_once_and_runs(tmp_path, run_in_a_copy, monkeypatch):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "xpnlp/kernels/cpu/__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    assert run_in_a_copy().stderr.count("set NUMBA_CACHE_DIR") == 1
