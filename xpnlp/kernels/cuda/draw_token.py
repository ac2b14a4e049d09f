"""Launches draw_token.cu."""

from collections.abc import Sequence, Set
from functools import cache

import numpy as np

from xpnlp.backend import Array, namespace_of
from xpnlp.kernels.cuda.launcher import WARP, Kernel


@cache
def kernel_for(threads: int) -> Kernel:
    """Return the kernel whose blocks have this many threads."""
    return Kernel("draw_token.cu", "draw_token", THREADS=threads)


def draw_tokens(
    scores: Array,
    draws: Sequence[tuple[float, Set[int], Set[int]]],
    penalty: float,
    temperature: float,
    top_k: int,
    top_p: float,
) -> list[int]:
    """Return each row's token, or -1 if all are banned. This waits for the GPU.

    Each of `draws` is a uniform draw, the banned ids and the repeated ids.
    """
    xp, (rows, classes) = namespace_of(scores), scores.shape
    bans = max(len(banned) for _, banned, _ in draws)
    repeats = max(len(repeated) for _, _, repeated in draws)
    table = np.full((rows, 1 + repeats + bans), -1, dtype=np.float32)  # So one upload is enough.
    for row, (uniform, banned, repeated) in zip(table, draws, strict=True):
        row[: 1 + len(repeated)] = uniform, *repeated
        row[1 + repeats : 1 + repeats + len(banned)] = list(banned)
    allowed, tokens = xp.empty_like(scores), xp.empty(rows, dtype=np.int32)
    inputs = scores, classes, xp.asarray(table), repeats, bans, penalty, temperature, top_k, top_p
    threads = 2 * WARP if classes <= 256 else 1024
    kernel_for(threads).launch((rows,), threads, *inputs, allowed, tokens)
    return tokens.tolist()
