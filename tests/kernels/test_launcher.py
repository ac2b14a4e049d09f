import numpy as np
import pytest

from tests.helpers import assert_close
from xpnlp.kernels.cuda.scatter import kernel_for


@pytest.fixture
def arguments(gpu):
    table, rows = gpu.zeros((2, 4), dtype=gpu.float32), gpu.ones((1, 4), dtype=gpu.float32)
    return [table, gpu.ones(1, dtype=gpu.int32), rows, 1, 2, 1]


def launch(arguments, grid=(1,)):
    kernel_for("float4", "int").launch(grid, 256, *arguments)


def test_scalars_are_cast_and_an_empty_grid_does_nothing(gpu, arguments):
    launch(arguments, grid=(0,))
    launch([*arguments[:3], np.int8(1), 2, True])
    assert_close(gpu, arguments[0], np.float32([[0] * 4, [1] * 4]))


@pytest.mark.parametrize(
    ("place", "spoil", "error"),
    [
        (0, lambda xp: np.zeros((2, 4), np.float32), "table must be a CuPy array"),
        (0, lambda xp: xp.zeros((4, 2), dtype=xp.float32).T, "table must be contiguous"),
        (0, lambda xp: xp.zeros(9, dtype=xp.float32)[1:], "16-byte aligned"),
        (1, lambda xp: xp.ones(1, dtype=xp.int64), "ids must be a CuPy array of int32"),
        (3, lambda xp: 1.5, "integer"),
        (3, lambda xp: 2**63, "too large|out of bounds"),
    ],
)
def test_a_wrong_argument_is_refused(gpu, arguments, place, spoil, error):
    arguments[place] = spoil(gpu)
    with pytest.raises((TypeError, OverflowError), match=error):
        launch(arguments)


def test_a_missing_argument_is_refused(arguments):
    with pytest.raises(TypeError, match="takes 6 arguments, not 5"):
        launch(arguments[:5])
