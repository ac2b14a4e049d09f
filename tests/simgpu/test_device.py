"""The simulated GPU gives NumPy's results, and refuses what a GPU refuses."""

import subprocess
import sys

import numpy as np
import pytest

from tests.conftest import HAS_GPU
from tests.helpers import floats
from xpnlp.backend import resolve_backend

X = floats(37, 130)
CASES = {
    "exp, log and tanh": lambda xp, x: xp.exp(x) + xp.log(abs(x)) + xp.tanh(x),
    "doubles": lambda xp, x: xp.sin(x.astype(float) * 1e6) + abs(x.astype(float)) ** 1.7,
    "reductions": lambda xp, x: x.sum(axis=0) + x.max() + x.argmax(axis=0),
    "scans": lambda xp, x: xp.cumsum(x > 0),
    "integers": lambda xp, x: (x * 999).astype(np.int64) // 7 % 5 << 3,
    "wrapping": lambda xp, x: xp.arange(99, dtype=np.uint64) * np.uint64(3**40) >> np.uint64(40),
    "gathers": lambda xp, x: x[xp.nonzero(x[:, 0] > 0)[0], ::3],
    "sorts": lambda xp, x: xp.sort(x) + xp.argsort(x),
    "products": lambda xp, x: (x @ x.T)[:5] @ x,
    "batched products": lambda xp, x: x.reshape(37, 10, 13) @ x.reshape(37, 13, 10),
}


@pytest.mark.parametrize("name", CASES)
def test_cupy_agrees_with_numpy(gpu, name):
    actual = CASES[name](gpu, gpu.asarray(X)).get()
    np.testing.assert_allclose(actual, CASES[name](np, X), rtol=1e-4, atol=2e-3)


WORDS = np.random.default_rng(0).integers(1, 2**32, size=32).tolist()
# Each is CUDA for the word x of a lane, and the same in Python.
INTRINSICS = {
    "__popc(x)": lambda x, lane: x.bit_count(),
    "__clz(x)": lambda x, lane: 32 - x.bit_length(),
    "__ffs(x)": lambda x, lane: (x & -x).bit_length(),
    "__brev(x)": lambda x, lane: int(f"{x:032b}"[::-1], 2),
    "__byte_perm(x, 0, 0x0123)": lambda x, lane: int.from_bytes(x.to_bytes(4), "little"),
    "__funnelshift_l(x, x, lane)": lambda x, lane: (x << lane | x >> 32 - lane) % 2**32,
    "__umulhi(x, x)": lambda x, lane: x * x >> 32,
    "__shfl_sync(~0u, x, 3, 8)": lambda x, lane: WORDS[lane // 8 * 8 + 3],
    "__shfl_up_sync(~0u, x, 2)": lambda x, lane: WORDS[lane - 2] if lane >= 2 else x,
    "__shfl_down_sync(~0u, x, 2)": lambda x, lane: WORDS[lane + 2] if lane < 30 else x,
    "__ballot_sync(~0u, x % 2)": lambda x, lane: sum(w % 2 << k for k, w in enumerate(WORDS)),
    "__all_sync(~0u, x) + 2 * __all_sync(~0u, lane)": lambda x, lane: 1,
}


def test_a_warps_intrinsics_follow_their_definitions(gpu):
    stores = "".join(f"out[{32 * k} + lane] = {call};" for k, call in enumerate(INTRINSICS))
    source = f"""extern "C" __global__ void k(const unsigned* words, unsigned* out) {{
        const unsigned lane = threadIdx.x, x = words[lane]; {stores}
    }}"""
    out = gpu.empty((len(INTRINSICS), 32), dtype=gpu.uint32)
    gpu.RawKernel(source, "k")((1,), (32,), (gpu.asarray(np.uint32(WORDS)), out))
    for row, (call, define) in zip(out.tolist(), INTRINSICS.items(), strict=True):
        assert row == [define(x, lane) for lane, x in enumerate(WORDS)], call


def test_a_graph_runs_only_when_launched_and_keeps_its_scalars(gpu):
    with gpu.cuda.Stream(non_blocking=True) as stream:
        x, step = gpu.zeros(3), np.array(2.0)
        stream.begin_capture()
        x += step[()]
        graph = stream.end_capture()
        step += 3
        assert x.tolist() == [0, 0, 0]
        graph.launch()
        graph.launch()
        assert x.tolist() == [4, 4, 4]


def test_a_wait_spoils_a_capture(simulator, gpu):
    with gpu.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(RuntimeError, match="CaptureUnsupported"):
            stream.synchronize()
        with pytest.raises(RuntimeError, match="CaptureInvalidated"):
            stream.end_capture()


def test_a_copy_on_another_stream_runs_only_when_it_is_waited_for(simulator, gpu):
    source, target = gpu.ones(3), gpu.zeros(3)
    stream = gpu.cuda.Stream(non_blocking=True)
    target.data.copy_from_device_async(source.data, source.nbytes, stream)
    copied = stream.record()
    assert target.tolist() == [0, 0, 0]
    gpu.cuda.get_current_stream().wait_event(copied)
    assert target.tolist() == [1, 1, 1]


def test_calls_are_counted_and_work_can_be_skipped(simulator, gpu):
    with simulator.counting() as counts, simulator.launches() as launches:
        x = gpu.asarray(X)
        with simulator.skipping_work():
            x += 1
        (x @ x.T) / np.sqrt(2)
        np.testing.assert_array_equal(x.get(), X)
    del counts["allocations"]
    assert counts == {"uploads": 1, "copies": 2, "kernels": 2, "products": 1, "waits": 1}
    assert [launch.fills_float64 for launch in launches] == [False, True]


def test_child_processes_have_the_device(gpu):
    code = "from xpnlp.backend import resolve_backend; print(resolve_backend('auto'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "cupy\n"


@pytest.mark.skipif(HAS_GPU, reason="there is a real GPU")
def test_a_test_that_does_not_ask_for_the_device_has_none():
    assert resolve_backend("auto") == "numpy"
