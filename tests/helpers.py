"""Small corpora with a known structure, and checks that several test modules use."""

import os
from pathlib import Path

import numpy as np
import pytest

from xpnlp import KeyedVectors
from xpnlp.backend import on_host, to_host
from xpnlp.kernels.cuda import negative_sampling as cuda
from xpnlp.kernels.windows import Lanes, Rate, Windows, Wiring
from xpnlp.ops.negative_sampling import step_shape
from xpnlp.ops.scheduling import ThreadScheduler

TOPICS, TOPIC_WORDS = 4, 5
PLAIN, RATE = Wiring(), Rate(0.05, -1e-4)


class Stop(Exception):
    """Ends a run from inside."""


def topic_sentences(count=300, length=10, seed=0):
    """20 words. Each sentence draws from one topic, so "a0" belongs with "a1" and not "b0"."""
    rng = np.random.default_rng(seed)
    return [
        [f"{'abcd'[topic]}{word}" for word in rng.integers(TOPIC_WORDS, size=length)]
        for topic in rng.integers(TOPICS, size=count)
    ]


def topic_text(**options):
    return "".join(" ".join(sentence) + "\n" for sentence in topic_sentences(**options))


def spelling_pairs(count=1000):
    """Different sentences of English number words, each with its Chinese, word for word."""
    rng = np.random.default_rng(0)
    sides = ["one", "two", "three", "four", "five", "six"], "一二三四五六"
    orders = {tuple(rng.permutation(6)[: rng.integers(1, 6)]): None for _ in range(3 * count)}
    return [tuple(" ".join(s[k] for k in order) for s in sides) for order in orders][::-1][:count]


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def assert_knows_topics(wv):
    for word in wv.index_to_key:
        neighbours = [key for key, _ in wv.most_similar(word, topn=TOPIC_WORDS - 1)]
        assert {key[0] for key in neighbours} == {word[0]}, (word, neighbours)


def make_vectors(keys, vectors, backend=None):
    vectors = np.array(vectors, dtype=np.float32)
    wv = KeyedVectors(vectors.shape[1], backend=backend)
    wv.append_rows(keys, vectors)
    return wv


def assert_close(xp, actual, expected, tolerance=1e-5):
    """Checks the backend, dtype and shape as well as the values."""
    assert on_host(actual) == on_host(xp.zeros(1))
    np.testing.assert_allclose(
        to_host(actual), expected, rtol=tolerance, atol=tolerance, equal_nan=False, strict=True
    )


def random_windows(rng, size, rows, radius, negative):
    """Every ten windows are a sentence, as far as tags go."""
    centre = np.arange(size)
    reach = rng.integers(min(radius, 1), radius + 1, size=size)
    fields = (
        rng.integers(rows, size=size),
        np.maximum(centre - reach, 0),
        np.minimum(centre + reach + 1, size),
        rng.integers(7, size=size),
        rng.integers(rows, size=(7, negative)),
        centre // 10,
    )
    return Windows(*(field.astype(np.int32) for field in fields))


def shape_of_step(on_gpu, skip_gram, cbow_mean, size, window, negative, wiring=PLAIN):
    width = cuda.padded_width(size) if on_gpu else ThreadScheduler(1, 1).row_width(size)
    return step_shape(skip_gram, cbow_mean, size, width, window, negative, wiring)


def run_step(xp, train, tables, windows, shape, steps, lanes=None, rate=RATE, wiring=PLAIN):
    """Train copies of two host tables with `xp`. Returns them unpadded, and the loss."""
    columns = tables[0].shape[1]
    unlimited = (np.full(len(table), np.inf, dtype=np.float32) for table in tables)
    lanes = lanes or Lanes(1, len(windows.words), *unlimited)
    lanes = Lanes(lanes.count, lanes.length, *map(xp.asarray, lanes[2:4]), lanes.summed_rows)
    padded = [xp.asarray(np.pad(table, ((0, 0), (0, shape.width - columns)))) for table in tables]
    windows = Windows(*map(xp.asarray, windows))
    loss = train(*padded, windows, wiring.on(xp), shape, lanes, steps, rate)
    results = [to_host(table) for table in padded]
    assert not any(table[:, columns:].any() for table in results), "the padding must stay zero"
    return results[0][:, :columns], results[1][:, :columns], loss


def files_in_use(folder):
    """The files under `folder` that this process has open or mapped."""
    if not Path("/proc/self/maps").exists():
        pytest.skip("needs Linux")
    opened = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    mapped = Path("/proc/self/maps").read_text().splitlines()
    return [name for name in opened + mapped if str(folder) in name]


def city_text():
    """Words that occur once, and two phrases that neither half of the text has often enough."""
    lines = [f"x{n} new york y{n} bank of america z{n}\n" for n in range(8)]
    return "".join(line + "".join(f"w{n}-{k} " for k in range(30)) for n, line in enumerate(lines))
