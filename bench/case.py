"""What every case does: pick a runner, time it, and record the facts that the table needs."""

import importlib.util
import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import sleep
from typing import Any

import pytest

from xpnlp.backend import cupy_problem

ROOT = Path(__file__).resolve().parent.parent


class Case:
    """A runner is "numpy", "cupy", or a peer. A peer whose name ends in "-gpu" needs a GPU."""

    def __init__(self, benchmark: Any) -> None:
        self.benchmark = benchmark
        self.facts: dict[str, Any] = benchmark.extra_info

    def start(self, name: str, runner: str, needs: str | None = None) -> None:
        if (runner == "cupy" or runner.endswith("-gpu")) and cupy_problem():
            pytest.skip("no GPU")
        if needs and importlib.util.find_spec(needs) is None:
            pytest.skip(f"{needs} is not installed")
        self.benchmark.group = name
        self.facts.update(case=name, runner=runner)

    def time(self, function: Callable[[], object], rounds: int, **options: Any) -> None:
        self.benchmark.pedantic(function, rounds=rounds, **options)


def run_process(arguments: Sequence[str]) -> tuple[Any, float | None]:
    """Run Python in a fresh process. Returns the JSON that it printed, and its peak memory in MB.

    That is its anonymous memory, without mapped files, polled on Linux and unknown elsewhere.
    """
    with subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.PIPE) as child:
        peak = None
        while child.poll() is None:
            peak = max(peak or 0, _anonymous_megabytes(child.pid)) or None
            sleep(0.01)
        output = child.communicate()[0]
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return json.loads(output), peak


def _anonymous_megabytes(pid: int) -> float:
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1000
    except (OSError, IndexError):
        return 0
