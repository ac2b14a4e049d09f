"""One run of word2vec over a corpus, on either backend.

The corpus is cut into stretches. For each, the windows are drawn and then trained. A CPU gives
short stretches to many threads; a GPU takes long ones, one at a time, in thousands of lanes.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import dataclass
from itertools import pairwise
from math import isfinite

import numpy as np

from xpnlp.backend import HostArray, all_finite, free_gpu_bytes, get_namespace, to_host
from xpnlp.errors import DivergenceError
from xpnlp.kernels.random import derive_key
from xpnlp.kernels.windows import SENTENCE_END, Lanes, Rate, Sampler, Windows
from xpnlp.ops import negative_sampling
from xpnlp.ops.lanes import plan_lanes
from xpnlp.ops.sampling import alias_table, draw_windows, thresholds
from xpnlp.text.vocabulary import UNKNOWN, keep_probabilities, noise_probabilities
from xpnlp.threads import thread_pool
from xpnlp.word2vec.settings import Settings

CPU_STRETCH = 1 << 16
GPU_STRETCH = 1 << 25
LONGEST_UNCUT_SENTENCE = 10_000
MAX_RADIUS = 1 << 20  # A wider window reaches no further, as no CPU stretch is this long.

# Multiply-adds of scoring in one call of the kernel: tens of milliseconds, so Ctrl-C is prompt.
_WORK_PER_CALL = {"numpy": 1 << 29, "cupy": 1 << 36}
_SECONDS_PER_REPORT = 0.1


@dataclass
class Tally:
    """How far an epoch has come."""

    share: float = 0.0  # Of the corpus.
    windows: int = 0
    predictions: int = 0  # One for each input: a context word in skip-gram, a window in CBOW.
    loss: float = 0.0

    @property
    def mean_loss(self) -> float | None:
        return self.loss / self.predictions if self.predictions else None


def epoch_rates(settings: Settings) -> list[float]:
    """The learning rate as each epoch starts, and as the last one ends: one straight line.

    In gensim's corpus_file mode each thread counts only its own progress, so the rate ends up to
    an epoch short of min_alpha. CBOW owes some of its quality to that, so its line does the same.
    """
    span = settings.epochs + (0 if settings.sg else 1)
    line = np.linspace(settings.alpha, min(settings.alpha, settings.min_alpha), span + 1)
    return line[: settings.epochs + 1].tolist()


def cut_stretches(ids: HostArray, size: int) -> list[tuple[int, int]]:
    """Near-equal stretches of about `size` ids, which end where sentences do, but for huge ones."""
    pieces = -(-len(ids) // size)
    cuts = {0, len(ids)}
    for piece in range(1, pieces):
        cut = len(ids) * piece // pieces
        ends = ids[cut - 1 : cut + LONGEST_UNCUT_SENTENCE] == SENTENCE_END
        cuts.add(cut + int(ends.argmax()))
    return list(pairwise(sorted(cuts)))


class Trainer:
    """Trains working copies of a model's two tables, in the layout and place that kernels need."""

    def __init__(
        self, settings: Settings, backend: str, ids: HostArray, rows: HostArray, counts: HostArray
    ) -> None:
        """`rows` maps the corpus's `ids` to the vocabulary, whose words have `counts`."""
        self.xp = xp = get_namespace(backend)
        self.on_gpu = backend == "cupy"
        self.seed = settings.seed
        self.shape = negative_sampling.step_shape(
            self.on_gpu,
            bool(settings.sg),
            bool(settings.cbow_mean),
            settings.vector_size,
            settings.window,
            settings.negative,
        )
        self.step: Callable[..., float] = negative_sampling.train_windows
        self.work_per_call = _WORK_PER_CALL[backend]

        keep = np.where(rows == UNKNOWN, 0, keep_probabilities(counts, settings.sample)[rows])
        noise = noise_probabilities(counts, settings.ns_exponent)
        self.noise = xp.asarray(noise.astype(np.float32))
        radius = min(settings.window, MAX_RADIUS)
        noise_below, noise_alias = alias_table(noise)
        self.sampler = Sampler(
            rows=xp.asarray(rows),
            keep_below=xp.asarray(thresholds(keep)),
            noise_below=xp.asarray(noise_below),
            noise_alias=xp.asarray(noise_alias),
            min_radius=1 if settings.shrink_windows else radius,
            max_radius=radius,
            negative=settings.negative,
        )

        if self.on_gpu:
            self.threads, size = 1, GPU_STRETCH
        else:
            self.threads = settings.workers
            size = max(settings.batch_words, min(CPU_STRETCH, len(ids) // (8 * self.threads)))
        self.stretches = cut_stretches(ids, min(size, GPU_STRETCH))
        # A corpus too large to stay on the GPU goes there stretch by stretch.
        self.ids = xp.asarray(ids) if self.on_gpu and ids.nbytes < free_gpu_bytes() // 4 else ids

    def load(self, w_in: HostArray, w_out: HostArray) -> None:
        self.tables = []  # Free the old copies first.
        self.tables = [
            negative_sampling.padded_table(self.xp, self.on_gpu, table, self.shape)
            for table in (w_in, w_out)
        ]

    def store(self, w_in: HostArray, w_out: HostArray) -> None:
        """Copy the working tables back, unless they have diverged."""
        if not all(map(all_finite, self.tables)):
            raise _divergence()
        for table, trained in zip((w_in, w_out), self.tables, strict=True):
            table[:] = to_host(trained[:, : table.shape[1]])

    def run_epoch(
        self, epoch: int, start_alpha: float, end_alpha: float, report: Callable[[Tally], None]
    ) -> Tally:
        """`epoch` counts over the model's whole life, so that each has draws of its own."""
        tally = self._run(self.sampler, epoch, start_alpha, end_alpha, report)
        if tally.predictions == 0:
            # In a corpus of a few words, subsampling can leave no two together.
            keep_all = self.xp.astype(self.sampler.rows != UNKNOWN, self.xp.int64) << 32
            sampler = self.sampler._replace(keep_below=keep_all)
            tally = self._run(sampler, epoch, start_alpha, end_alpha, report)
        return tally

    def _run(
        self,
        sampler: Sampler,
        epoch: int,
        start_alpha: float,
        end_alpha: float,
        report: Callable[[Tally], None],
    ) -> Tally:
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.stretches))
        alphas = np.linspace(start_alpha, end_alpha, len(order) + 1).tolist()
        jobs = zip(order.tolist(), pairwise(alphas), strict=True)
        tally, lock, stopping = Tally(), threading.Lock(), threading.Event()

        def work() -> Iterator[None]:
            """Takes stretches until none is left, and pauses after each call of the kernel."""
            while True:
                with lock:
                    stretch, (first_alpha, last_alpha) = next(jobs, (None, (0, 0)))
                if stretch is None:
                    return
                start, stop = self.stretches[stretch]
                key = derive_key(self.seed, epoch, start)
                for done in self._train(sampler, start, stop, key, first_alpha, last_alpha):
                    with lock:
                        tally.share += done.share
                        tally.windows += done.windows
                        tally.predictions += done.predictions
                        tally.loss += done.loss
                    yield

        def work_until_stopped() -> None:
            for _ in work():
                if stopping.is_set():
                    return

        if self.on_gpu:  # CuPy's current device and stream belong to the caller's thread.
            for _ in work():
                report(tally)
            return tally
        with thread_pool(self.threads) as pool:
            try:
                workers = min(self.threads, len(order))
                running = {pool.submit(work_until_stopped) for _ in range(workers)}
                while running:
                    finished, running = wait(running, _SECONDS_PER_REPORT, FIRST_EXCEPTION)
                    for worker in finished:
                        worker.result()
                    report(tally)
            finally:
                stopping.set()
        return tally

    def plan(self, windows: Windows, contexts: float) -> Lanes:
        if not self.on_gpu:
            return Lanes(count=1, length=len(windows.words))
        capacity = negative_sampling.gpu_capacity(self.shape)
        return plan_lanes(self.xp, windows, self.shape, self.noise, contexts, capacity)

    def _train(
        self,
        sampler: Sampler,
        start: int,
        stop: int,
        key: np.uint64,
        first_alpha: float,
        last_alpha: float,
    ) -> Iterator[Tally]:
        """Train one stretch, and yield what each call of the kernel did."""
        xp, shape = self.xp, self.shape
        share = (stop - start) / self.ids.shape[0]
        windows = draw_windows(xp.asarray(self.ids[start:stop]), sampler, key)
        size = windows.words.shape[0]
        contexts = windows.stop - windows.first - 1
        pairs = int(xp.sum(contexts))
        if pairs == 0:
            yield Tally(share, size)
            return
        predictions = pairs if shape.skip_gram else int(xp.count_nonzero(contexts))

        lanes = self.plan(windows, pairs / size)
        rate = Rate(first_alpha, (last_alpha - first_alpha) / lanes.length)
        work = (predictions * (1 + shape.negative) + pairs) * max(shape.width, 64)
        calls = min(lanes.length, -(-work // self.work_per_call))
        for call in range(calls):
            steps = range(lanes.length * call // calls, lanes.length * (call + 1) // calls)
            w_in, w_out = self.tables
            loss = self.step(w_in, w_out, windows, shape, lanes, steps, rate)
            if not isfinite(loss):
                raise _divergence()
            yield Tally(
                share / calls,
                size * (call + 1) // calls - size * call // calls,
                predictions * (call + 1) // calls - predictions * call // calls,
                loss,
            )


def _divergence() -> DivergenceError:
    return DivergenceError(
        "training diverged: the loss or the vectors became NaN or infinite, because the learning "
        "rate is too high for this corpus; lower alpha (the default is 0.025)"
    )
