"""The simulated GPU must fail on kernels with faults planted in them."""

import re

import numpy as np
import pytest

from tests.helpers import random_windows, run_step, shape_of_step
from xpnlp.kernels.cuda import launcher, negative_sampling
from xpnlp.kernels.cuda import scatter as cuda_scatter
from xpnlp.kernels.windows import Lanes
from xpnlp.ops import scatter_add
from xpnlp.ops.negative_sampling import train_windows


def scatter(xp):
    table = xp.zeros((5, 8), dtype=xp.float32)
    scatter_add(table, xp.arange(600) % 5, xp.ones((600, 8), dtype=xp.float32))
    return table.get()


def train(xp):
    rng = np.random.default_rng(0)
    tables = [rng.normal(size=(9, 200)).astype(np.float32) / 10] * 2
    lanes = Lanes(2, 10, *np.ones((2, 9), dtype=np.float32), (range(2), range(7, 9)))
    shape = shape_of_step(True, True, True, 200, 5, 5)
    windows = random_windows(rng, 19, 9, 5, 5)
    return run_step(xp, train_windows, tables, windows, shape, range(10), lanes)[0]


@pytest.fixture
def plant(simulator, monkeypatch):
    """Replaces a piece of the kernels' source, which must be there."""
    read_source, planted = launcher.read_source, []

    def forget_kernels():
        for module in (cuda_scatter, negative_sampling):
            module.kernel_for.cache_clear()

    def replace(right, wrong):
        def spoiled(file):
            source = read_source(file)
            planted.append(right in source)
            return source.replace(right, wrong)

        monkeypatch.setattr(launcher, "read_source", spoiled)
        forget_kernels()

    yield replace
    forget_kernels()
    assert any(planted)


FAULTS = {
    "no barrier after scoring": (train, "__syncthreads();  // Every score", "//", "race"),
    "no barrier after errors": (train, "__syncthreads();  // Every error", "//", "race|uninit"),
    "no barrier after loading": (
        scatter,
        "__syncthreads();  // The tile is l",
        "//",
        "race|uninit",
    ),
    "no barrier after sorting": (
        scatter,
        "__syncthreads();  // The tile is s",
        "//",
        "race|uninit",
    ),
    "overrun of the windows": (train, "step_end, window_count)", "step_end, 99)", "out of bounds"),
    "overrun of a row": (scatter, "column < columns;", "column <= columns;", "out of bounds|race"),
    "overrun of the ids": (scatter, "if (own < size) {", "if (own <= size) {", "out of bounds"),
    "overrun of shared memory": (train, "pair < INPUTS *", "pair <= INPUTS *", "out of bounds"),
    "plain add in training": (
        train,
        "atomicAdd(target, change)",
        "*target = *target + change",
        "race",
    ),
    "plain add in scatter": (
        scatter,
        "atomicAdd(target, change)",
        "*target = *target + change",
        "race",
    ),
    "plain add to shared memory": (
        train,
        "atomicAdd(&scores[c][t], score)",
        "scores[c][t] += score",
        "race",
    ),
    "shared memory not cleared": (
        train,
        "scores[pair / TILE][pair % TILE] = 0.0f",
        "",
        "uninit",
    ),
    "sums not cleared": (train, "        to_outputs.clear_sums();", "", "uninit"),
    "threads that share a sum": (train, "k * COLUMNS + threadIdx.x]", "k * COLUMNS]", "race"),
    "divergent shuffle": (
        train,
        "const float score =",
        "if (!in_row) continue; float score =",
        "shuffle",
    ),
    "misaligned load": (
        scatter,
        "__ldcs(rows +",
        "__ldcs((Value*)((float*)rows + 1) +",
        "misaligned",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(simulator, gpu, plant, fault):
    run, right, wrong, report = FAULTS[fault]
    plant(right, wrong)
    with pytest.raises(RuntimeError, match=report):
        run(gpu)
    assert simulator.take_fault()


@pytest.mark.parametrize("run", [scatter, train])
def test_the_sound_kernels_pass_with_and_without_vector_atomics(gpu, plant, run):
    on_hopper = run(gpu)
    plant("#if __CUDA_ARCH__ >= 900", "#if 0")
    np.testing.assert_array_equal(run(gpu), on_hopper)


@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("s[t] = t; __syncwarp(); x[t] = s[t ^ 1];", ""),
        ("s[t] = t; x[t] = s[t ^ 1];", "race|uninit"),
        ("s[t] = t; __syncwarp(); x[t] = s[t % 32];", "race"),
        ("x[t] = x[t ^ 1];", "race"),
        (
            "if (t < 32) { __syncthreads(); x[t] = 1; } else { x[t] = 2; __syncthreads(); }",
            "barrier",
        ),
        ("x[t] = __shfl_down_sync(0xffu << t % 32 / 8 * 8, x[t], 1);", "absent lane"),
        ("x[t + 1] = 0;", "out of bounds"),
        ("assert(x[t] < 0);", "assert"),
    ],
)
def test_what_orders_threads_and_what_does_not(simulator, gpu, body, report):
    declarations = "__shared__ float s[64]; const int t = threadIdx.x;"
    source = f'extern "C" __global__ void k(float* x) {{ {declarations} {body} }}'
    gpu.RawKernel(source, "k")((1,), (64,), (gpu.zeros(64, dtype=gpu.float32),))
    fault = simulator.take_fault()
    assert re.search(report, fault) if report else not fault
