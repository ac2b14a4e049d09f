"""word2vec on several ranks: each trains its own copy of the tables on its own shard of the text.

An epoch is cut into rounds, and after each the ranks merge the rows that are due. A row is due
every 1, 2, 4, ... rounds, by how often it is touched, so frequent words are merged most often.
"""

import threading
from collections.abc import Callable, Sequence
from math import ceil, log2

import numpy as np

from xpnlp.ops.lanes import StretchLoad, add_uses, count_each
from xpnlp.ops.windows import Windows, Wiring
from xpnlp.runtime.blas import one_blas_thread
from xpnlp.runtime.ranks import Ranks
from xpnlp.runtime.supervisor import Supervisor
from xpnlp.word2vec.epochs import Epoch, Tally, Turn, turns_of
from xpnlp.word2vec.merging import Drift, SharedTable, efforts_of, push_of
from xpnlp.word2vec.training import TableTrainer
from xpnlp.word2vec.unigrams import Unigrams
from xpnlp.word2vec.weights import Weights

TOUCHES_PER_MERGE, _MIN_OWN_TOUCHES = 256, 16  # Windows on all ranks together, and on each.
_SHORT_TEXT = 16_000_000  # Tokens. In less, most words would be merged only once an epoch.
_ROUND_TOKENS = 1 << 20  # On all ranks together.
_MIN_ROUNDS, _MIN_ROUND_TOKENS = 32, 1000
_WHOLE_TOKENS = 64  # For each row, between merges of them all. Fewer would make those costly.
_SURVEY_ROUNDS = 4  # Between looks at the landscapes.
# A new model has no directions yet, and ranks that each found their own could not be merged.
# So at first they take turns, for this share of the run for each rank, up to 8 ranks and up to so
# many tokens for each row.
RELAY_SHARE, _RELAY_RANKS, _RELAY_TOKENS = 0.005, 8, 64
_MIN_RELAY_TOKENS = 1_000_000  # Or the whole first epoch. Directions take that long in any text.


class RankTrainer:
    """Runs this rank's `TableTrainer` in rounds, and merges its tables with the other ranks'.

    Its position in an epoch counts rounds. It pauses only where all ranks have the same rows.
    """

    def __init__(self, own: TableTrainer, unigrams: Unigrams, ranks: Ranks) -> None:
        self._own, self._unigrams, self._ranks = own, unigrams, ranks
        self.settings, self.tables = own.settings, own.tables
        sizes, threads = zip(*ranks.gather((own.tokens, own.scheduler.threads)), strict=True)
        self._tokens = sum(sizes) / ranks.size  # Of a shard, on average.
        self._fewest_threads = min(threads)
        self._effort_lock = threading.Lock()
        self.pieces = 0

    def cut(self, pieces: int | None) -> None:
        """Cut an epoch into so many rounds, by default as suits the text and the ranks."""
        own, threads = self._own, self._own.scheduler.threads
        self.pieces = pieces or self._choose_rounds()
        for_each_thread = ceil(own.tokens / self.pieces / (own.stretch_size * threads))
        own.cut(max(for_each_thread * threads, 1) * self.pieces)

    def load(self, weights: Weights) -> None:
        """Take up the tables of rank 0's model, where a script may have set them alone."""
        self._shared: list[SharedTable] = []  # Free the old copies first.
        self._own.load(weights)
        size, at_once = self.settings.vector_size, self._own.scheduler.merged_floats
        tables = self.tables.inputs, self.tables.outputs
        for table, touches in zip(tables, self._own.touches(with_documents=True), strict=True):
            self._ranks.copy_first(table)
            in_a_round = touches * (self._tokens / self.pieces)
            self._shared.append(SharedTable(self._ranks, table[:, :size], in_a_round, at_once))

    def advance(
        self, epoch: Epoch, tally: Tally, report: Callable[[], None], supervisor: Supervisor
    ) -> bool:
        """Train on from where `tally` stands, until a pause. Returns whether the epoch is over."""
        turns, rounds = turns_of(epoch, self._own.pieces, self.settings.seed), self.pieces
        whole_every, touches = self._rounds_between_whole_merges(), self._touches_per_merge()
        with one_blas_thread():
            self._survey()
            while (start := tally.position) < rounds:
                is_relay = epoch.number == 0 and start == 0
                done = start + (self._relay_rounds() if is_relay else 1)
                mine = turns[len(turns) * start // rounds : len(turns) * done // rounds]
                own = self._in_relay(epoch, mine) if is_relay else self._alone(epoch, mine)
                windows, predictions, loss = self._ranks.sums(
                    own.windows, own.predictions, own.loss
                )
                share = (done - start) / rounds
                tally.add(Tally(share, int(windows), int(predictions), loss, done - start))
                supervisor.poll()
                # A checkpoint that is merely due waits for a whole merge, and changes no result.
                is_whole = supervisor.is_interrupted or done == rounds or done % whole_every == 0
                period = done & -done  # The largest power of two that divides it.
                alpha = epoch.first_alpha + (epoch.last_alpha - epoch.first_alpha) * done / rounds
                self._merge(0 if is_whole else touches / period, push_of(self._own.shape, alpha))
                report()
                if is_whole and supervisor.must_save:
                    break
                if is_relay or done % _SURVEY_ROUNDS == 0:
                    self._survey()
        return tally.position == rounds

    def _choose_rounds(self) -> int:
        least = self._own.scheduler.round_tokens * self._fewest_threads
        rounds = ceil(self._tokens / max(_ROUND_TOKENS / self._ranks.size, least))
        return max(rounds, min(_MIN_ROUNDS, ceil(self._tokens / _MIN_ROUND_TOKENS)))

    def _rounds_between_whole_merges(self) -> int:
        rounds = _WHOLE_TOKENS * len(self._unigrams.counts) * self.pieces / self._tokens
        return 2 ** ceil(log2(max(rounds, _SURVEY_ROUNDS)))

    def _touches_per_merge(self) -> float:
        touches = max(TOUCHES_PER_MERGE / self._ranks.size, _MIN_OWN_TOUCHES)
        return touches * min(self._tokens * self._ranks.size / _SHORT_TEXT, 1)

    def _relay_rounds(self) -> int:
        all_tokens = self._tokens * self._ranks.size
        by_rows = _RELAY_TOKENS * len(self._unigrams.counts) / all_tokens
        by_run = RELAY_SHARE * min(self._ranks.size, _RELAY_RANKS) * self.settings.epochs
        share_of_epoch = max(min(by_rows, by_run), _MIN_RELAY_TOKENS / all_tokens)
        return ceil(self.pieces * min(share_of_epoch, 1))

    def _alone(self, epoch: Epoch, turns: Sequence[Turn]) -> Tally:
        tally = Tally()
        self._own.train(epoch, turns, tally, observe=self._count_effort)
        return tally

    def _in_relay(self, epoch: Epoch, turns: Sequence[Turn]) -> Tally:
        for runner in range(self._ranks.size):
            if runner == self._ranks.rank:
                tally = self._alone(epoch, turns)
            self._merge(0)
        return tally

    def _count_effort(
        self, windows: Windows, wiring: Wiring, load: StretchLoad, alpha: float
    ) -> None:
        xp, shape, (inputs, outputs) = self._own.scheduler.xp, self._own.shape, self._shared
        as_input, as_target = efforts_of(shape, load.members, alpha)
        words, sentences = count_each(xp, windows.words), count_each(xp, windows.sentence)
        uses = words * (as_input * load.contexts), words * as_target, sentences * as_input
        as_noise = np.float32(as_target * len(windows.words) / len(windows.negatives))
        with self._effort_lock:
            add_uses(xp, inputs.effort, outputs.effort, wiring, shape, *uses)
            xp.add.at(outputs.effort, windows.negatives.reshape(-1), as_noise)

    def _survey(self) -> None:
        """Each table moves in the landscape that the other one makes."""
        self._landscapes = [table.landscape() for table in reversed(self._shared)]
        inputs, outputs = (table.typical() for table in self._shared)
        self._drift = Drift.of(self._own.scheduler.xp, inputs, outputs)

    def _merge(self, least_touches: float, push: float = 0.0) -> None:
        (inputs, outputs), (of_inputs, of_outputs) = self._shared, self._landscapes
        inputs.merge(inputs.rows_touched(least_touches), of_inputs, self._drift, push)
        outputs.merge(outputs.rows_touched(least_touches), of_outputs)
