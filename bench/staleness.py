"""Checks the GPU's launch settings with the `xp` definition, which needs no GPU.

It trains cases of `word2vec_cases` with as many windows in flight as an H100 gets, and sets their
scores beside the CPU kernel's. All the windows read before any of them writes, and none sees a
change to a summed row before it is written. That is the worst case of what the CUDA kernel does.

    python -m bench.staleness CORPUS EVAL_DIR skipgram cbow_small_hs ...
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from bench import quality, word2vec_job
from bench.inputs import Inputs
from bench.word2vec_cases import CASES, scores_of
from xpnlp.backend import get_namespace
from xpnlp.kernels.cuda import negative_sampling as cuda
from xpnlp.kernels.windows import Lanes
from xpnlp.ops import negative_sampling, scheduling
from xpnlp.word2vec import run

# Multiprocessors x blocks, for vectors of up to 128 numbers. Skip-gram has room for fewer sums.
H100_CAPACITY = cuda.Capacity(132 * 32, cuda.MOST_SUMMED_ROWS)
H100_BYTES = 80 * 10**9


@contextmanager
def as_on_an_h100(
    backend: str = "numpy", capacity: cuda.Capacity = H100_CAPACITY
) -> Iterator[list[Lanes]]:
    """Makes the models train with the `xp` step. Yields the lanes of each stretch."""
    xp, plans = get_namespace(backend), []

    class StaleScheduler(scheduling.LaneScheduler):
        def __init__(self, *_: Any) -> None:
            self.backend, self.xp, self._free_bytes = backend, xp, H100_BYTES

        def fetcher(self, ids: Any, spans: Sequence[slice], _: int) -> scheduling.Fetcher:
            return lambda stretch, _: xp.asarray(ids[spans[stretch]])

        def lanes(self, *arguments: Any) -> Lanes:
            plans.append(super().lanes(*arguments))
            return plans[-1]

    def step(*arguments: Any) -> float:
        return negative_sampling.train_windows_xp(xp, *arguments[:-1])  # There are no hot rows.

    with (
        patch.object(run, "scheduler_for", StaleScheduler),
        patch.object(cuda, "capacity_for", lambda _: capacity),
        patch.object(negative_sampling, "train_windows", step),
    ):
        yield plans


def scores_in(case: str, inputs: Inputs, runner: str, seed: int) -> dict[str, float]:
    """Train one of the suite's cases in this process, and return its scores."""
    task = CASES[case].task(inputs)
    job = CASES[case].job(inputs, runner, task, seed) | {"warm_up": None}
    return scores_of(task, job, word2vec_job.run(**job))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.staleness")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("eval_dir", type=Path)
    parser.add_argument("cases", nargs="+", choices=CASES, metavar="CASE")
    parser.add_argument("--multi30k", type=Path, help="its tokenized files, for baskets")
    parser.add_argument("--backend", default="numpy", help="of the xp step")
    parser.add_argument("--seed", type=int, default=1)
    parser.set_defaults(workers=1, seeds=1)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        inputs = Inputs.prepare(options, Path(folder))
        for case in options.cases:
            on_cpu = scores_in(case, inputs, "numpy", options.seed)
            with as_on_an_h100(options.backend) as plans:
                stale = scores_in(case, inputs, options.backend, options.seed)
            in_flight = max(lanes.count for lanes in plans)
            summed = max(sum(map(len, lanes.summed_rows)) for lanes in plans)
            print(
                f"{case}, with {in_flight} windows in flight, {summed} rows summed, and on a CPU:"
            )
            for name, score in stale.items():
                print(f"  {name:16} {score:.3f} {on_cpu[name]:.3f}")
            print("  equal" if quality.equal_quality(stale, on_cpu) else "  lower", flush=True)


if __name__ == "__main__":
    main()
