"""Scatter-add of 100,000 rows of 128 floats, with Zipf-distributed ids, into 50,000 rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from bench.case import Case
from xpnlp import get_namespace, ops
from xpnlp.backend import to_host

TABLE_ROWS, COUNT, WIDTH = 50_000, 100_000, 128
COPIES = 8  # Calls rotate over this many inputs, so that no cache can hold the next one.


def _runner(runner: str) -> tuple[Callable[..., Any], Callable[..., Any], Callable[[], Any]]:
    """How to upload an array, how to add, and how to wait for the device."""
    if runner.startswith("torch"):
        import torch

        on_gpu = runner.endswith("-gpu")
        if on_gpu and not torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        return (
            lambda array: torch.tensor(array, device="cuda" if on_gpu else "cpu"),
            lambda table, ids, rows: table.index_add_(0, ids, rows),
            torch.cuda.synchronize if on_gpu else tuple,
        )
    xp = get_namespace("numpy" if runner == "numpy" else "cupy")
    wait = tuple if runner == "numpy" else xp.cuda.Device().synchronize
    return xp.array, xp.add.at if runner == "cupy.add.at-gpu" else ops.scatter_add, wait


@pytest.mark.parametrize("runner", ["numpy", "cupy", "torch", "torch-gpu", "cupy.add.at-gpu"])
def test_scatter_add(case: Case, runner: str) -> None:
    case.start("scatter-add", runner, needs="torch" if runner.startswith("torch") else None)
    upload, add, wait = _runner(runner)
    rng = np.random.default_rng(0)
    zipf = 1 / np.arange(1, TABLE_ROWS + 1)
    ids = rng.choice(TABLE_ROWS, size=(COPIES, COUNT), p=zipf / zipf.sum())
    rows = rng.standard_normal((COUNT, WIDTH), dtype=np.float32)
    batches = [(upload(batch), upload(rows)) for batch in ids]
    table = upload(np.zeros((TABLE_ROWS, WIDTH), dtype=np.float32))

    add(table, *batches[0])
    result = table.cpu().numpy() if runner.startswith("torch") else to_host(table)
    expected = np.bincount(ids[0], weights=rows[:, 0], minlength=TABLE_ROWS)
    np.testing.assert_allclose(result[:, 0], expected, atol=1e-2)

    def add_all() -> None:
        for batch in batches:
            add(table, *batch)
        wait()

    case.time(add_all, rounds=30, warmup_rounds=2)
    case.facts["seconds"] = case.benchmark.stats.stats.median / COPIES
