import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import xpnlp

DRAW = """
import numpy as np
from xpnlp.kernels.cpu.sampling import _fill_negatives
out = np.empty(9, np.int32)
_fill_negatives(np.full(99, 2**32), np.zeros(99, np.int32), np.uint64(1), 0, out)
print(out)
"""


@pytest.fixture
def run_in_a_copy(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(xpnlp.__file__).parent, tmp_path / "xpnlp", ignore=skipped)
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "check": True}
    return lambda: subprocess.run([sys.executable, "-c", DRAW], **options)


def test_a_change_to_code_that_a_kernel_takes_in_recompiles_it(tmp_path, run_in_a_copy):
    before = run_in_a_copy().stdout
    source = tmp_path / "xpnlp" / "kernels" / "random.py"
    source.write_text(source.read_text().replace("0x9E37", "0x1E37") + "\n")
    assert run_in_a_copy().stdout != before


def test_without_a_writable_cache_it_warns_once_and_runs(tmp_path, run_in_a_copy, monkeypatch):
    (tmp_path / "xpnlp" / "kernels" / "cpu" / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    assert run_in_a_copy().stderr.count("set NUMBA_CACHE_DIR") == 1
