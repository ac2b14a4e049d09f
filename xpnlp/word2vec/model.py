"""`Word2Vec`, with gensim's names, arguments and defaults."""

import secrets
import warnings
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial
from time import perf_counter
from typing import Any, Self

import numpy as np

from xpnlp import storage
from xpnlp.backend import HostArray, resolve_backend
from xpnlp.checks import Key
from xpnlp.errors import InputError
from xpnlp.files import PathLike
from xpnlp.progress import Progress, Watcher, logger
from xpnlp.text.corpus import Corpus, Sentences
from xpnlp.text.sources import Paths
from xpnlp.text.vocabulary import UNKNOWN, TrimRule, choose_words, rows_of
from xpnlp.threads import available_cores
from xpnlp.vectors.keyed_vectors import KeyedVectors
from xpnlp.vectors.search import best_first
from xpnlp.word2vec.callbacks import CallbackAny2Vec
from xpnlp.word2vec.reading import CorpusReader
from xpnlp.word2vec.settings import Settings, refuse_unsupported
from xpnlp.word2vec.training import Tally, Trainer, epoch_rates

_KIND = "word2vec"
_HISTORY = (
    "corpus_count",
    "corpus_total_words",
    "effective_min_count",
    "epoch_losses",
    "train_count",
)


class Word2Vec(Settings):
    """Word vectors trained by CBOW (`sg=0`) or skip-gram (`sg=1`) with negative sampling.

    Given `sentences` or `corpus_file`, it builds the vocabulary and trains at once. The vectors
    are then in `wv`. docs/vectors.md describes every argument.
    """

    def __init__(
        self,
        sentences: Sentences | None = None,
        corpus_file: Paths | None = None,
        vector_size: int = 100,
        alpha: float = 0.025,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: None = None,
        sample: float = 1e-3,
        seed: int | None = 1,
        workers: int = -1,
        min_alpha: float = 0.0001,
        sg: int = 0,
        hs: int = 0,
        negative: int = 5,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: Callable[[Any], int] = hash,
        epochs: int = 5,
        null_word: int = 0,
        trim_rule: TrimRule | None = None,
        sorted_vocab: int = 1,
        batch_words: int = 10_000,
        compute_loss: bool = False,  # The loss costs so little that it is always computed.
        callbacks: Iterable[CallbackAny2Vec] = (),
        comment: str | None = None,
        max_final_vocab: int | None = None,
        shrink_windows: bool = True,
        *,
        tokenizer: str | None = None,
        encoding: str = "utf-8",
        backend: str | None = None,
        progress: Watcher | None = None,
    ) -> None:
        refuse_unsupported(
            max_vocab_size=(max_vocab_size, None, "counts are exact here, so use max_final_vocab"),
            hashfxn=(hashfxn, hash, "seed alone sets the first vectors"),
            null_word=(null_word, 0, "leave it out"),
        )
        super().__init__(
            vector_size=vector_size,
            alpha=alpha,
            window=window,
            min_count=min_count,
            sample=sample,
            seed=secrets.randbits(32) if seed is None else seed,
            workers=workers,
            min_alpha=min_alpha,
            sg=sg,
            negative=negative,
            ns_exponent=ns_exponent,
            cbow_mean=cbow_mean,
            epochs=epochs,
            sorted_vocab=sorted_vocab,
            batch_words=batch_words,
            comment=comment,
            max_final_vocab=max_final_vocab,
            shrink_windows=shrink_windows,
            tokenizer=tokenizer,
            hs=hs,
        )
        self.check_settings()
        self.backend = resolve_backend(backend)
        self.encoding = encoding
        self.wv = KeyedVectors(self.vector_size, backend=self.backend)
        self.syn1neg: HostArray = np.zeros_like(self.wv.vectors)  # The output vectors.
        self.raw_vocab: dict[Key, int] = {}
        self.corpus_count = self.corpus_total_words = self.train_count = 0
        self.effective_min_count = self.min_count
        self.epoch_losses: list[float] = []
        self.total_train_time = 0.0
        self._reader = CorpusReader()
        # Without a corpus, these wait for the calls that can use them.
        self._trim_rule, self._callbacks = trim_rule, tuple(callbacks)
        if sentences is not None or corpus_file is not None:
            self.build_vocab(sentences, corpus_file, progress=progress)
            self.train(progress=progress)
            self._reader, self._trim_rule, self._callbacks = CorpusReader(), None, ()

    def __repr__(self) -> str:
        return f"Word2Vec<vocab={len(self.wv)}, vector_size={self.vector_size}, alpha={self.alpha}>"

    def build_vocab(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: Paths | None = None,
        update: bool = False,
        progress_per: int = 10_000,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        *,
        progress: Watcher | None = None,
    ) -> None:
        """Count a corpus and give its words vectors. `update` adds to the words already there."""
        self.check_settings()
        if self.epoch_losses and not update:
            raise InputError(
                "a new vocabulary would discard this model's training; "
                "pass update=True to add words, or make a new Word2Vec"
            )
        self._reader.forget_files()
        corpus = self._reader.read(
            self, corpus_iterable, corpus_file, self.encoding, progress, progress_per
        )
        is_new = not (update and len(self.wv))
        rule, by_count = trim_rule or self._trim_rule, bool(self.sorted_vocab)
        chosen, floor = choose_words(
            corpus, self.min_count, self.max_final_vocab, rule, by_count, required=is_new
        )
        if is_new:
            self.wv = KeyedVectors(self.vector_size, backend=self.backend)
            self.syn1neg = np.zeros_like(self.wv.vectors)
        self._add_words(corpus, chosen)
        self.corpus_count, self.corpus_total_words = corpus.sentences, corpus.words
        self.effective_min_count = floor
        if keep_raw_vocab:
            self.raw_vocab = dict(zip(corpus.keys[1:], corpus.counts[1:].tolist(), strict=True))

    def _add_words(self, corpus: Corpus, chosen: HostArray) -> None:
        old = len(self.wv)
        if old:
            rows = rows_of(corpus, self.wv.key_to_index)
            self.wv.counts[rows[rows != UNKNOWN]] += corpus.counts[rows != UNKNOWN]
            chosen = chosen[rows[chosen] == UNKNOWN]
        vectors = np.random.default_rng([self.seed, old]).random(
            (len(chosen), self.vector_size), dtype=np.float32
        )
        vectors -= 0.5
        vectors *= 2 / self.vector_size
        keys = [corpus.keys[id_] for id_ in chosen.tolist()]
        self.wv.append_rows(keys, vectors, corpus.counts[chosen])
        self.wv.tokenizer = self.tokenizer
        outputs = np.zeros(self.wv.vectors.shape, dtype=np.float32)
        outputs[:old] = self.syn1neg
        self.syn1neg = outputs

    def start_from(
        self, pretrained: KeyedVectors, freeze: bool | Iterable[Key] | None = False
    ) -> int:
        """After `build_vocab`, copy the vectors of the words that both have. Returns how many.

        Training leaves the words in `freeze` as they are; True means all that were copied.
        """
        pretrained = getattr(pretrained, "wv", pretrained)  # A whole model will do.
        if pretrained.vector_size != self.vector_size:
            raise InputError(
                f"the pretrained vectors have size {pretrained.vector_size}, "
                f"but vector_size is {self.vector_size}"
            )
        shared = [key for key in self.wv.index_to_key if key in pretrained.key_to_index]
        if not shared:
            raise InputError("no word of the vocabulary is pretrained; call build_vocab first")
        if freeze is None or isinstance(freeze, bool):
            freeze = shared if freeze else []
        frozen = [freeze] if isinstance(freeze, str) else freeze
        locks = np.ones(len(self.wv), dtype=np.float32) * self.wv.vectors_lockf
        locks[[self.wv.get_index(key) for key in frozen]] = 0
        self.wv[shared] = pretrained[shared]
        self.wv.vectors_lockf = locks
        return len(shared)

    def train(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: Paths | None = None,
        total_examples: int | None = None,  # Estimates, in gensim. The corpus is counted here.
        total_words: int | None = None,
        epochs: int | None = None,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        word_count: int = 0,
        queue_factor: int = 2,
        report_delay: float = 1.0,
        compute_loss: bool = False,
        callbacks: Iterable[CallbackAny2Vec] = (),
        *,
        progress: Watcher | None = None,
    ) -> tuple[int, int]:
        """Train on a corpus, by default the last one read. Returns (words trained, words read).

        As in gensim, `epochs`, `start_alpha` and `end_alpha` become the model's settings.
        """
        refuse_unsupported(
            word_count=(word_count, 0, "use start_alpha to begin part-way down the schedule"),
            queue_factor=(queue_factor, 2, "there is no queue, so leave it out"),
        )
        self._change_settings(epochs=epochs, alpha=start_alpha, min_alpha=end_alpha)
        if not len(self.wv):
            raise InputError("the model has no vocabulary yet; call build_vocab first")
        corpus = self._reader.read(self, corpus_iterable, corpus_file, self.encoding, progress)
        rows = rows_of(corpus, self.wv.key_to_index)
        self._check_tables(rows)
        started = logged = perf_counter()
        trainer = Trainer(self, self.backend, corpus.ids, rows, self.wv.counts, self.train_count)
        epochs, words = self.epochs, corpus.words
        alphas = epoch_rates(self)
        callbacks = tuple(callbacks) or self._callbacks

        def report(epoch: int, tally: Tally) -> None:
            nonlocal logged
            stage, done = f"epoch {epoch + 1}/{epochs}", round((epoch + tally.share) * words)
            if progress:
                progress(Progress(stage, done, epochs * words, loss=tally.mean_loss))
            if perf_counter() - logged >= report_delay:
                logged = perf_counter()
                logger.info("%s: %.0f words/s", stage, done / (logged - started))

        trained = 0
        self._call(callbacks, "on_train_begin")
        for epoch in range(epochs):
            self._call(callbacks, "on_epoch_begin")
            # A callback may read or change the vectors, so then they are copied every epoch.
            if callbacks or epoch == 0:
                self._check_tables(rows)
                trainer.load(self.wv.vectors, self.syn1neg, self._frozen_rows())
                losses = list(self.epoch_losses)
            try:
                tally = trainer.run_epoch(
                    len(losses), alphas[epoch], alphas[epoch + 1], partial(report, epoch)
                )
            except KeyboardInterrupt:
                self._keep(trainer, losses)
                raise
            if tally.mean_loss is None:
                self._report_nothing_to_train()
                break
            trained += tally.windows
            losses.append(tally.mean_loss)
            logger.info("epoch %d/%d: loss %.4f", epoch + 1, epochs, tally.mean_loss)
            if callbacks or epoch == epochs - 1:
                self._keep(trainer, losses)
            self._call(callbacks, "on_epoch_end")
        self.train_count += 1
        self.total_train_time += perf_counter() - started
        self._call(callbacks, "on_train_end")
        return trained, epochs * words

    def _check_tables(self, rows: HostArray) -> None:
        """Kernels do not check their indices, and a script may have replaced any of these."""
        wv, shape = self.wv, (len(self.wv), self.vector_size)
        wv.check_writeable()
        if not wv.vectors.shape == self.syn1neg.shape == shape or rows.max() >= len(wv):
            raise InputError("vector_size, the vocabulary and the vectors' shapes do not agree")
        if wv.counts.shape != (len(wv),) or wv.counts.min() < 1:
            raise InputError("wv.counts must hold a count of 1 or more for each word")

    def _frozen_rows(self) -> HostArray:
        locks = np.asarray(self.wv.vectors_lockf)
        if locks.shape not in ((1,), (len(self.wv),)) or ((locks != 0) & (locks != 1)).any():
            raise InputError("wv.vectors_lockf must hold 0 (frozen) or 1, once or for each word")
        return np.broadcast_to(locks == 0, len(self.wv))

    def _change_settings(self, **changes: Any) -> None:
        before = {name: getattr(self, name) for name in changes}
        vars(self).update({name: value for name, value in changes.items() if value is not None})
        try:
            self.check_settings()
        except InputError:
            vars(self).update(before)
            raise

    def _call(self, callbacks: Iterable[CallbackAny2Vec], event: str) -> None:
        for callback in callbacks:
            getattr(callback, event)(self)

    def _keep(self, trainer: Trainer, losses: list[float]) -> None:
        trainer.store(self.wv.vectors, self.syn1neg)
        self.wv.forget_norms()
        self.epoch_losses = list(losses)

    def _report_nothing_to_train(self) -> None:
        problem = "no sentence has two words of the vocabulary, so there is nothing to train on"
        if not self.epoch_losses:
            raise InputError(f"{problem}; put a sentence on each line, or lower min_count")
        warnings.warn(problem, stacklevel=3)  # One batch of a stream may well be like this.

    def get_latest_training_loss(self) -> float:
        """The mean loss of a prediction in the last epoch. `epoch_losses` has every epoch's."""
        return self.epoch_losses[-1] if self.epoch_losses else 0.0

    def predict_output_word(
        self, context_words_list: Iterable[Key], topn: int = 10
    ) -> list[tuple[Key, float]] | None:
        """The likeliest centre words with their probabilities; None if no context word is known."""
        known = [word for word in context_words_list if word in self.wv.key_to_index]
        if not known:
            return None
        hidden = self.wv[known].sum(axis=0) / (len(known) if self.cbow_mean else 1)
        scores = self.syn1neg @ hidden
        weights = np.exp(scores - scores.max())
        weights /= weights.sum()
        return [(self.wv.index_to_key[i], float(weights[i])) for i in best_first(weights, topn)]

    def save(self, fname: PathLike) -> None:
        """Write the whole model in the native format, from which training can go on."""
        self.check_settings()
        names = [field.name for field in fields(Settings)] + list(_HISTORY)
        settings = {name: getattr(self, name) for name in names}
        tensors = {**self.wv.to_tensors(), "output_vectors": self.syn1neg}
        tensors["locks"] = np.asarray(self.wv.vectors_lockf, dtype=np.float32)
        storage.save(fname, storage.Saved(_KIND, settings, tensors))

    @classmethod
    def load(cls, fname: PathLike, mmap: str | None = None, *, backend: str | None = None) -> Self:
        """`mmap="r"` maps the vectors read-only and unverified, for queries alone."""
        saved = storage.load(fname, mmap=mmap)
        if saved.kind != _KIND:
            raise InputError(f"{fname} holds {saved.kind}, not a model; use KeyedVectors.load")
        settings = {field.name: saved.settings[field.name] for field in fields(Settings)}
        settings["workers"] = min(settings["workers"], available_cores())
        model = cls(**settings, backend=backend)
        vars(model).update({name: saved.settings[name] for name in _HISTORY})
        model.wv = KeyedVectors.from_saved(saved, model.backend)
        model.wv.vectors_lockf = saved.tensors["locks"]
        model.syn1neg = saved.tensors["output_vectors"]
        return model
