"""How a GPU trains thousands of windows at once without diverging.

The windows in flight all read a frequent word's row before any of them has written it, and then
all add to it. Their sum overshoots. Three things prevent that:

- Each lane walks its own run of the text, so one topic's words are not all in flight together.
- A short text gets few lanes, so that it is still trained in many steps.
- A row's learning rate is limited by the number of updates expected to meet on it.
"""

from xpnlp.backend import Array, Namespace
from xpnlp.kernels.windows import Lanes, StepShape, Windows

MIN_STEPS = 2048

# The most that the learning rates of the updates in flight on one row may add up to.
# It is 64 (input, target) pairs at the default rate of 0.025.
RATE_BUDGET = 1.6


def windows_in_flight(windows: int, capacity: int) -> int:
    """The lanes for a stretch of text, on a device that can run `capacity` windows at once."""
    return max(1, min(capacity, windows // MIN_STEPS))


def contexts_at_once(alpha: float, negative: int, likeliest_noise: float) -> int:
    """The same budget within one window, whose contexts all push on the rows that they share."""
    return max(1, int(min(1e9, RATE_BUDGET / (alpha * (1 + negative * likeliest_noise)))))


def plan_lanes(
    xp: Namespace, windows: Windows, shape: StepShape, noise: Array, contexts: float, capacity: int
) -> Lanes:
    """`noise` is each row's chance as a negative, and `contexts` the mean number in a window."""
    size = windows.words.shape[0]
    length = -(-size // windows_in_flight(size, capacity))
    count = -(-size // length)

    # This stretch's own counts, since a word that is rare in the corpus may be frequent here.
    # CuPy's bincount would take a histogram of the whole vocabulary for each block.
    counts = xp.zeros(noise.shape[0], dtype=xp.int32)
    xp.add.at(counts, windows.words, 1)
    share = xp.astype(counts, xp.float32) / size
    if shape.skip_gram:
        contexts = min(contexts, shape.part)
    input_pairs = share * (contexts * (1 + shape.negative))
    output_pairs = share + noise * shape.negative
    if shape.skip_gram or not shape.cbow_mean:  # Each context counts in full.
        output_pairs = output_pairs * contexts

    def limit(pairs: Array) -> Array:
        return RATE_BUDGET / (pairs * (count - 1) + 1e-9)

    return Lanes(count, length, limit(input_pairs), limit(output_pairs))
