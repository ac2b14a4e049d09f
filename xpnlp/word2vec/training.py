"""Training word2vec's tables on one process's text.

The text is cut into stretches. For each, the windows are drawn and then trained.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import nullcontext
from itertools import accumulate, pairwise
from math import ceil
from typing import TypeAlias

import numpy as np

from xpnlp.backend import Array, HostArray, get_namespace
from xpnlp.ops import negative_sampling
from xpnlp.ops.lanes import StretchLoad, add_uses, count_members
from xpnlp.ops.sampling import draw_windows, keep_probabilities
from xpnlp.ops.scheduling import Scheduler
from xpnlp.ops.windows import (
    NO_HOT_ROWS,
    Rate,
    Windows,
    WindowSampler,
    Wiring,
    derive_key,
)
from xpnlp.ops.words import SENTENCE_END
from xpnlp.runtime.blas import one_blas_thread
from xpnlp.runtime.ranks import Ranks
from xpnlp.runtime.supervisor import Supervisor
from xpnlp.runtime.threads import thread_pool
from xpnlp.text.corpus import Corpus, cut_stretches
from xpnlp.word2vec.draws import shape_of_step, window_sampler, without_subsampling
from xpnlp.word2vec.epochs import Epoch, Tally, Turn, turns_of
from xpnlp.word2vec.hot_rows import HotTables, pays_off
from xpnlp.word2vec.merging import efforts_of
from xpnlp.word2vec.reach import Reach, rows_in
from xpnlp.word2vec.settings import Settings
from xpnlp.word2vec.tables import WorkingTables, divergence
from xpnlp.word2vec.unigrams import Unigrams
from xpnlp.word2vec.weights import Weights

# Gets the windows that are about to be trained, and their mean learning rate.
Observer: TypeAlias = Callable[[Windows, Wiring, StretchLoad, float], None]

_SECONDS_PER_LOOK = 0.05
_DIVERGED = 20  # The loss of one score. An untrained model's is 0.69.


class TableTrainer:
    """Trains working copies of a model's tables. `rows` maps the corpus's ids to its words."""

    def __init__(
        self,
        settings: Settings,
        scheduler: Scheduler,
        corpus: Corpus,
        rows: HostArray,
        unigrams: Unigrams,
        reach: Reach,
        ranks: Ranks,
    ) -> None:
        self.settings, self.scheduler, self.reach, xp = settings, scheduler, reach, scheduler.xp
        width = scheduler.row_width(settings.vector_size)
        self.shape = shape_of_step(settings, width, unigrams, reach.wiring)
        self.tables = WorkingTables(scheduler, reach, settings.vector_size, ranks)
        self._ids, self._unigrams = corpus.ids, unigrams
        # Ranks that have all read the whole text each train a share of it.
        self._share, self._sharers = (0, 1) if corpus.is_shard else (ranks.rank, ranks.size)
        self.tokens = ceil(len(corpus.ids) / self._sharers)
        self.stretch_size = scheduler.stretch_size(
            self.tokens, self.tables.bytes, settings.negative
        )
        self._sampler = window_sampler(xp, settings, rows, unigrams, reach)
        self._noise, self._wiring = xp.asarray(reach.noise.astype(np.float32)), reach.wiring.on(xp)
        self._rows_per_word = 1 + len(reach.wiring.ngrams.rows) / len(reach.noise)
        self._own_draws = (ranks.rank,) if ranks.size > 1 else ()
        self.pieces = 0

    def cut(self, pieces: int | None) -> None:
        """Cut an epoch into so many stretches, by default as suits the scheduler."""
        self.pieces = pieces or ceil(self.tokens / self.stretch_size)
        spans = cut_stretches(self._ids, self.pieces * self._sharers)
        own = slice(self._share * self.pieces, (self._share + 1) * self.pieces)
        self._stretches = spans[own]
        self._first_sentences = [0] * self.pieces
        if self.shape.most_tags:
            ends = (int((self._ids[span] == SENTENCE_END).sum()) for span in spans[: own.stop])
            self._first_sentences = list(accumulate(ends, initial=0))[own]
        self._fetch = self.scheduler.fetcher(self._ids, self._stretches, self.tables.bytes)
        self._hot: HotTables | None = None
        threads = min(self.scheduler.threads, self.pieces)
        if pays_off(threads, self.pieces * self.settings.epochs):
            touches, size = self.touches(with_documents=False), self.tokens / self.pieces
            self._hot = HotTables([for_each_token * size for for_each_token in touches], threads)

    def touches(self, with_documents: bool) -> tuple[HostArray, HostArray]:
        """Return how many windows touch each input row and each output row, for each token."""
        settings, reach, unigrams = self.settings, self.reach, self._unigrams
        counts = unigrams.counts[reach.inputs[0].model_rows]
        centres = (
            counts / unigrams.total * keep_probabilities(counts, settings.sample, unigrams.total)
        )
        sentences = len(reach.wiring.tags.starts) - 1
        documents = np.full(sentences, with_documents * centres.sum() / max(sentences, 1))
        as_input, as_target = np.zeros(rows_in(reach.inputs)), np.zeros(rows_in(reach.outputs))
        contexts = centres * (settings.radius > 0)
        uses = contexts, centres, documents
        add_uses(get_namespace("numpy"), as_input, as_target, reach.wiring, self.shape, *uses)
        if settings.negative:
            as_target[: len(centres)] += reach.noise * (settings.negative * centres.sum())
        return as_input, as_target

    def load(self, weights: Weights) -> None:
        """Take up the model's tables."""
        self.tables.load(weights.tables(self.settings), weights.frozen_rows())

    def advance(
        self, epoch: Epoch, tally: Tally, report: Callable[[], None], supervisor: Supervisor
    ) -> bool:
        """Train on from where `tally` stands, until a pause. Returns whether the epoch is over."""
        turns = turns_of(epoch, self.pieces, self.settings.seed)
        self.train(epoch, turns[tally.position :], tally, report, supervisor.wants_pause)
        return tally.position == self.pieces

    def train(
        self,
        epoch: Epoch,
        turns: Sequence[Turn],
        tally: Tally,
        report: Callable[[], None] = lambda: None,
        should_pause: Callable[[], bool] = lambda: False,
        observe: Observer | None = None,
    ) -> None:
        """Train some stretches on the scheduler's threads, and count them in `tally`."""
        sampler = self._sampler
        if epoch.keeps_all:
            sampler = without_subsampling(self.scheduler.xp, sampler)
        waiting, lock, stopping = iter(turns), threading.Lock(), threading.Event()
        following = dict(pairwise(turn.stretch for turn in turns))

        def next_turn() -> Turn | None:
            with lock:
                turn = next(waiting, None)
                if turn:
                    tally.position += 1
            return turn

        def work(after_each_call: Callable[[], None]) -> None:
            while turn := next_turn():
                ids = self._fetch(turn.stretch, following.get(turn.stretch))
                for done in self._train_stretch(ids, sampler, epoch, turn, observe):
                    with lock:
                        tally.add(done)
                    if stopping.is_set():
                        return
                    after_each_call()
                if should_pause():
                    return

        workers = min(self.scheduler.threads, len(turns))
        if workers <= 1:  # CuPy's current device and stream belong to the caller's thread.
            work(report)
            return
        with one_blas_thread() if self._hot else nullcontext(), thread_pool(workers) as pool:
            try:
                running = {pool.submit(work, lambda: None) for _ in range(workers)}
                while running:
                    finished, running = wait(running, _SECONDS_PER_LOOK, FIRST_EXCEPTION)
                    for worker in finished:
                        worker.result()
                    report()
            finally:
                stopping.set()

    def _train_stretch(
        self, ids: Array, sampler: WindowSampler, epoch: Epoch, turn: Turn, observe: Observer | None
    ) -> Iterator[Tally]:
        """Yields what each call of the kernel did."""
        shape, tables = self.shape, self.tables
        span = self._stretches[turn.stretch]
        if span.start == span.stop:
            return
        key = derive_key(self.settings.seed, epoch.number, span.start, *self._own_draws)
        windows = draw_windows(ids, sampler, key)
        wiring = self._wiring.from_sentence(self._first_sentences[turn.stretch])
        share = len(ids) / (self._stretches[-1].stop - self._stretches[0].start)
        contexts, members, filled = count_members(windows, wiring.tags)
        size, predictions = len(windows.words), members if shape.skip_gram else filled
        if predictions == 0:
            yield Tally(share, size)
            return
        load = StretchLoad(
            self._noise, contexts / size, members / size, tables.input_limit, len(tables.outputs)
        )
        if observe:
            observe(windows, wiring, load, (turn.first_alpha + turn.last_alpha) / 2)

        lanes = self.scheduler.lanes(windows, wiring, shape, load)
        steps, targets = lanes.steps_for(size), shape.noise_targets + shape.depth
        rate = Rate(turn.first_alpha, (turn.last_alpha - turn.first_alpha) / steps)
        work = (predictions * targets + members * self._rows_per_word) * max(shape.width, 64)
        calls = min(steps, ceil(work / self.scheduler.work_per_call))
        highest_loss = _DIVERGED * targets * (predictions / calls + 16)
        as_input, as_target = efforts_of(shape, load.members, turn.first_alpha / calls)
        both, efforts = [tables.inputs, tables.outputs], [as_input * load.contexts, as_target]
        for call in range(calls):
            hot = self._hot.for_call(both, efforts) if self._hot else NO_HOT_ROWS
            arguments = windows, wiring, shape, lanes, _part(steps, call, calls), rate, hot
            loss = negative_sampling.train_windows(tables.inputs, tables.outputs, *arguments)
            if not loss < highest_loss:  # Or NaN.
                raise divergence()
            counts = len(_part(size, call, calls)), len(_part(predictions, call, calls))
            yield Tally(share / calls, *counts, loss)


def _part(count: int, number: int, parts: int) -> range:
    """One of so many parts of range(count), of about equal size."""
    return range(count * number // parts, count * (number + 1) // parts)
