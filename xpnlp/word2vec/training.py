"""One run of word2vec over a corpus, on either backend.

The corpus is cut into stretches. For each, the windows are drawn and then trained. A CPU gives
short stretches to many threads; a GPU takes long ones, one at a time, in thousands of lanes.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, wait
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from xpnlp.backend import Array, HostArray, all_finite, free_gpu_bytes, get_namespace, to_host
from xpnlp.errors import DivergenceError
from xpnlp.kernels.random import derive_key
from xpnlp.kernels.windows import Lanes, Rate, Sampler, Windows
from xpnlp.ops import negative_sampling
from xpnlp.ops.lanes import contexts_at_once, plan_lanes
from xpnlp.ops.sampling import alias_table, draw_windows, thresholds
from xpnlp.text.corpus import cut_stretches
from xpnlp.text.vocabulary import UNKNOWN, keep_probabilities, noise_probabilities
from xpnlp.threads import thread_pool
from xpnlp.word2vec.settings import Settings

CPU_STRETCH = 1 << 16
GPU_STRETCH = 1 << 25
MAX_RADIUS = 1 << 20  # A wider window reaches no further, as no CPU stretch is this long.

# Multiply-adds of scoring in one call of the kernel: tens of milliseconds, so Ctrl-C is prompt.
_WORK_PER_CALL = {"numpy": 1 << 29, "cupy": 1 << 36}
_SECONDS_PER_REPORT = 0.1
_DRAWING_BYTES = 64  # Of GPU memory for each token while windows are drawn, besides the negatives.
_SPARE_DRAWS = 1024
_DIVERGED = 20  # The loss of one score. An untrained model's is 0.69.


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
    """The learning rate as each epoch starts, and as the last one ends. It is linear in between.

    In gensim's corpus_file mode each thread counts only its own progress, so the rate falls late.
    CBOW owes some of its quality to that, so its fall here starts up to an epoch late.
    """
    delay = 0 if settings.sg else min(1, settings.epochs / 5)
    first, last = settings.alpha, min(settings.alpha, settings.min_alpha)
    return np.interp(range(settings.epochs + 1), [delay, settings.epochs], [first, last]).tolist()


def _within_reach(
    rows: HostArray, noise: HostArray, draws: int, generator: np.random.Generator
) -> tuple[HostArray, HostArray, HostArray]:
    """A few sentences can touch only a few rows of a large model, so only those need copying.

    Returns the corpus's rows and a pool of negatives, and `rows` and `noise` in terms of those.
    """
    pool = np.searchsorted(np.cumsum(noise)[:-1], generator.random(draws))
    active = np.union1d(rows[rows != UNKNOWN], pool)
    places = np.where(rows == UNKNOWN, UNKNOWN, np.searchsorted(active, rows)).astype(np.int32)
    return active, places, np.bincount(np.searchsorted(active, pool), minlength=len(active)) / draws


class Trainer:
    """Trains working copies of a model's two tables, in the layout and place that kernels need."""

    def __init__(
        self,
        settings: Settings,
        backend: str,
        ids: HostArray,
        rows: HostArray,
        counts: HostArray,
        run: int,
    ) -> None:
        """`rows` maps the corpus's `ids` to the vocabulary. `run` counts the model's trainings."""
        self.xp = xp = get_namespace(backend)
        self.on_gpu = backend == "cupy"
        self.seed = settings.seed
        self.step: Callable[..., float] = negative_sampling.train_windows
        self.work_per_call = _WORK_PER_CALL[backend]

        keep = keep_probabilities(counts[rows], settings.sample, int(counts.sum()))
        keep[rows == UNKNOWN] = 0
        noise = noise_probabilities(counts, settings.ns_exponent)
        shape = negative_sampling.step_shape(
            self.on_gpu,
            bool(settings.sg),
            bool(settings.cbow_mean),
            settings.vector_size,
            settings.window,
            settings.negative,
        )
        safe_part = contexts_at_once(settings.alpha, settings.negative, noise.max())
        self.shape = shape._replace(part=min(shape.part, safe_part))

        self.active: slice | HostArray = slice(None)  # The rows that the working copies hold.
        draws = len(ids) * settings.epochs * settings.negative + _SPARE_DRAWS
        if 4 * draws < len(counts):
            generator = np.random.default_rng([self.seed, run])
            self.active, rows, noise = _within_reach(rows, noise, draws, generator)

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
            room = free_gpu_bytes() // 4
            self.threads = 1
            size = max(CPU_STRETCH, room // (_DRAWING_BYTES + 4 * settings.negative))
        else:
            self.threads = settings.workers
            size = max(settings.batch_words, min(CPU_STRETCH, len(ids) // (8 * self.threads)))
        self.corpus_size = len(ids)
        self.stretches = cut_stretches(ids, min(size, GPU_STRETCH))
        if self.on_gpu and ids.nbytes < room:  # A larger corpus is uploaded as it is needed.
            self.stretches = [(start, xp.asarray(part)) for start, part in self.stretches]

    def load(self, w_in: HostArray, w_out: HostArray, frozen: HostArray) -> None:
        self.tables = []  # Free the old copies first.
        self.tables = [
            negative_sampling.padded_table(self.xp, self.on_gpu, table[self.active], self.shape)
            for table in (w_in, w_out)
        ]
        limit = np.where(frozen[self.active], 0, np.inf)
        self.input_limit = self.xp.asarray(limit.astype(np.float32))

    def store(self, w_in: HostArray, w_out: HostArray) -> None:
        """Copy the working tables back, unless they have diverged."""
        if not all(map(all_finite, self.tables)):
            raise _divergence()
        for table, trained in zip((w_in, w_out), self.tables, strict=True):
            table[self.active] = to_host(trained[:, : table.shape[1]])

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
                start, ids = self.stretches[stretch]
                key = derive_key(self.seed, epoch, start)
                for done in self._train(sampler, ids, key, first_alpha, last_alpha):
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
            return Lanes(1, len(windows.words), self.input_limit)
        capacity = negative_sampling.gpu_capacity(self.shape)
        lanes = plan_lanes(self.xp, windows, self.shape, self.noise, contexts, capacity)
        return lanes._replace(input_limit=self.xp.minimum(lanes.input_limit, self.input_limit))

    def _train(
        self,
        sampler: Sampler,
        ids: Array,
        key: np.uint64,
        first_alpha: float,
        last_alpha: float,
    ) -> Iterator[Tally]:
        """Train one stretch, and yield what each call of the kernel did."""
        xp, shape = self.xp, self.shape
        share = len(ids) / self.corpus_size
        windows = draw_windows(xp.asarray(ids), sampler, key)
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
            if not loss < _DIVERGED * (1 + shape.negative) * (predictions / calls + 16):  # Or NaN.
                raise _divergence()
            yield Tally(
                share / calls,
                size * (call + 1) // calls - size * call // calls,
                predictions * (call + 1) // calls - predictions * call // calls,
                loss,
            )


def _divergence() -> DivergenceError:
    return DivergenceError(
        "training diverged: the loss became huge or NaN, because the learning rate is too high "
        "for this corpus; lower alpha (the default is 0.025)"
    )
