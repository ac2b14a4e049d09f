"""`Word2Vec`, with gensim's names, arguments and defaults."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from types import MappingProxyType
from typing import Any

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.checks import Key
from xpnlp.errors import InputError, UntrainedError
from xpnlp.io import kinds
from xpnlp.io.files import PathLike
from xpnlp.runtime.display import watching
from xpnlp.runtime.model_lock import in_turn
from xpnlp.runtime.progress import Progress, Watcher
from xpnlp.runtime.run_files import RunFiles
from xpnlp.text.columns import if_table
from xpnlp.text.corpus import Census, Corpus, Sentences, paths_of
from xpnlp.text.inputs import inputs_behind
from xpnlp.text.lines import LineSentence
from xpnlp.text.preprocessing import TokenizerLike, as_tokenizer
from xpnlp.text.sources import Paths
from xpnlp.text.tables import Column
from xpnlp.text.tokenizers import RULES
from xpnlp.text.vocabulary import TrimRule, choose_words
from xpnlp.vectors.keyed_vectors import KeyedVectors, save_by_suffix
from xpnlp.vectors.search import best_first
from xpnlp.vectors.table import checked_words, vectors_of
from xpnlp.word2vec import presets
from xpnlp.word2vec.callbacks import CallbackAny2Vec
from xpnlp.word2vec.inference import log_probabilities
from xpnlp.word2vec.keeper import Keeper
from xpnlp.word2vec.run import Run
from xpnlp.word2vec.settings import Settings, refuse_unsupported
from xpnlp.word2vec.state import ModelState
from xpnlp.word2vec.tables import check_room


class Word2Vec(ModelState):
    """Word vectors trained by CBOW (`sg=0`) or skip-gram (`sg=1`).

    Given `sentences` or `corpus_file`, it builds the vocabulary and trains at once. The vectors
    are then in `wv`. docs/vectors.md describes every argument.
    """

    # FastText and Doc2Vec have their own.
    _EXPORTED_KINDS: tuple[str, ...] = (kinds.VECTORS,)
    _further_settings: Mapping[str, Any] = MappingProxyType({})

    def __init__(
        self,
        sentences: Sentences | None = None,
        corpus_file: Paths | None = None,
        vector_size: int = 100,
        alpha: float = presets.ALPHA,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        sample: float = presets.SAMPLE,
        seed: int | None = 1,
        workers: int = -1,
        min_alpha: float = 0.0001,
        sg: int = 0,
        hs: int = 0,
        negative: int = presets.NEGATIVE,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: Callable[[Any], int] = hash,
        epochs: int = presets.EPOCHS,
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
        preset: str | None = None,
        tokenizer: TokenizerLike = None,
        encoding: str = "utf-8",
        column: Column | None = None,
        backend: str | None = None,
        progress: Watcher | bool | None = None,
        distributed: bool = False,
        output: PathLike | None = None,
        overwrite: bool = False,
        resume: bool = False,
        checkpoint_minutes: float = 1.0,
    ) -> None:
        super().__init__(backend=backend, distributed=distributed)
        ranks = self._ranks
        refuse_unsupported(
            hashfxn=(hashfxn, hash, "seed alone sets the first vectors"),
            null_word=(null_word, 0, "leave it out"),
        )
        settings = self._SETTINGS(
            vector_size=vector_size,
            alpha=alpha,
            window=window,
            min_count=min_count,
            sample=sample,
            seed=ranks.gather(secrets.randbits(32))[0] if seed is None else seed,
            workers=ranks.workers(workers),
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
            max_vocab_size=max_vocab_size,
            shrink_windows=shrink_windows,
            tokenizer=tokenizer,
            hs=hs,
            tokenizer_rules=RULES,
            encoding=encoding,
            column=column,
            preset=preset,
            **self._further_settings,
        )
        self.settings = presets.noting_defaults(settings).checked_to_train()
        self._keeper = Keeper(self._WEIGHTS.empty(self.settings, self.backend))
        self.raw_vocab: dict[Key, int] = {}
        self.effective_min_count = self.min_count
        # Without a corpus, these wait for the calls that can use them.
        self._trim_rule, self._callbacks = trim_rule, tuple(callbacks)
        if sentences is None and corpus_file is None:
            if output is not None or resume:
                raise InputError("without a corpus there is nothing to write; give output to train")
            return
        corpus_file = _listed(corpus_file)
        files = self._claim(sentences, corpus_file, output, overwrite, resume, checkpoint_minutes)
        with files as claimed, watching(progress, ranks) as watch:
            self.build_vocab(sentences, corpus_file, column=column, progress=watch)
            corpus = self._reader.read(None, None, self.settings, watch, ranks)
            self._run(corpus, claimed, self._callbacks, watch, seconds_per_log=1.0)
        self._reader, self._trim_rule, self._callbacks = self._READER(), None, ()

    @in_turn
    def build_vocab(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: Paths | None = None,
        update: bool = False,
        progress_per: int = 10_000,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        *,
        encoding: str | None = None,
        column: Column | None = None,
        progress: Watcher | bool | None = None,
    ) -> None:
        """Count a corpus and give its words vectors. `update` adds to the words already there."""
        self.settings = self._settings_with(encoding=encoding, column=column).checked()
        self._check_nothing_is_lost(update)
        self._reader.forget_files()
        with watching(progress, self._ranks) as watch:
            corpus = self._read_and_learn(corpus_iterable, corpus_file, column, watch, progress_per)
        self._add_words(corpus, update, keep_raw_vocab, trim_rule)

    @in_turn
    def build_vocab_from_freq(
        self,
        word_freq: Mapping[Key, int],
        keep_raw_vocab: bool = False,
        corpus_count: int | None = None,
        trim_rule: TrimRule | None = None,
        update: bool = False,
    ) -> None:
        """`build_vocab` from each word's count, in a text of `corpus_count` sentences."""
        self.settings = self.settings.checked()
        self._check_nothing_is_lost(update)
        self._add_words(Census.of(word_freq, corpus_count or 0), update, keep_raw_vocab, trim_rule)

    def _check_nothing_is_lost(self, update: bool) -> None:
        if self._is_trained and not update:
            raise InputError(
                "a new vocabulary would discard this model's training; "
                f"pass update=True to add words, or make a new {type(self).__name__}"
            )

    def _add_words(
        self, text: Corpus | Census, update: bool, keep_raw_vocab: bool, trim_rule: TrimRule | None
    ) -> None:
        settings, weights = self.settings, self._keeper.current()
        census = text.census if isinstance(text, Corpus) else text
        is_new = not (update and len(weights.wv))
        rule, by_count = trim_rule or self._trim_rule, bool(self.sorted_vocab)
        chosen, floor = choose_words(
            census, self.min_count, settings.max_words, rule, by_count, required=is_new
        )
        if is_new:
            settings = presets.suited_to_script(settings, census, chosen)
            weights = self._WEIGHTS.empty(settings, self.backend)
        new = weights.new_words(census, chosen)
        check_room(len(new), settings, self.backend, self._ranks)
        if isinstance(text, Corpus):
            weights.add_corpus(text, new, settings)
        else:
            weights.add_census(census, new, settings)
        self._keeper.replace(weights)
        self.effective_min_count = floor
        self.settings = presets.suited_to_counts(settings, weights.wv.counts, census.words)
        self.corpus_count, self.corpus_total_words = census.sentences, census.words
        if keep_raw_vocab:
            counts = zip(census.keys, census.counts.tolist(), strict=True)
            self.raw_vocab = dict(islice(counts, 1, None))  # The first id ends a sentence.

    @in_turn
    def reset_from(self, other_model: "Word2Vec") -> None:
        """Start afresh with a copy of another model's words, counts, tags and tokenizer."""
        other, wv = other_model, other_model.wv
        if not wv.counts.any():
            raise UntrainedError("the other model has no counted words; call its build_vocab first")
        settings = replace(
            self.settings.checked(),
            tokenizer=other.tokenizer,
            tokenizer_rules=other.settings.tokenizer_rules,
        )
        counts = dict(zip(wv.index_to_key, wv.counts.tolist(), strict=True))
        census, ids = Census.of(counts, other.corpus_count), np.arange(1, len(wv) + 1)
        settings = presets.suited_to_script(settings, census, ids)
        check_room(len(ids), settings, self.backend, self._ranks)
        weights = self._WEIGHTS.empty(settings, self.backend)
        weights.add_census(census, ids, settings)
        weights.add_tags_of(other.weights, settings)
        self.settings = presets.suited_to_counts(settings, wv.counts, other.corpus_total_words)
        self.weights, self._reader = weights, self._READER()
        self.corpus_count, self.corpus_total_words = other.corpus_count, other.corpus_total_words
        self.effective_min_count = other.effective_min_count
        self.epoch_losses, self.train_count, self.total_train_time = [], 0, 0.0

    @in_turn
    def start_from(
        self, pretrained: KeyedVectors, freeze: bool | Iterable[Key] | None = False
    ) -> int:
        """After `build_vocab`, copy the vectors of the words that both have. Returns how many.

        Training leaves the words in `freeze` as they are; True means all that were copied.
        """
        pretrained = vectors_of(pretrained)
        if pretrained.vector_size != self.vector_size:
            raise InputError(
                f"the pretrained vectors have size {pretrained.vector_size}, "
                f"but vector_size is {self.vector_size}"
            )
        shared = [key for key in self.wv.index_to_key if pretrained.find_row(key) is not None]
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

    @in_turn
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
        encoding: str | None = None,
        column: Column | None = None,
        progress: Watcher | bool | None = None,
        output: PathLike | None = None,
        overwrite: bool = False,
        resume: bool = False,
        checkpoint_minutes: float = 1.0,
    ) -> tuple[int, int]:
        """Train on a corpus, by default the last one read. Returns (words trained, words read).

        As in gensim, `epochs`, `start_alpha` and `end_alpha` become the model's settings.
        With an `output`, it keeps a checkpoint beside that, and writes the result there.
        """
        refuse_unsupported(
            word_count=(word_count, 0, "use start_alpha to begin part-way down the schedule"),
            queue_factor=(queue_factor, 2, "there is no queue, so leave it out"),
        )
        if epochs is self.epochs:  # gensim's scripts pass it back, which is no choice of theirs.
            epochs = None
        self.settings = self._settings_with(
            epochs=epochs, alpha=start_alpha, min_alpha=end_alpha, encoding=encoding, column=column
        ).checked_to_train()
        if not self._keeper.words:
            raise UntrainedError("the model has no vocabulary yet; call build_vocab first")
        ranks, sentences, corpus_file = self._ranks, corpus_iterable, _listed(corpus_file)
        files = self._claim(sentences, corpus_file, output, overwrite, resume, checkpoint_minutes)
        with files as claimed, watching(progress, ranks) as watch:
            corpus = self._reader.read(sentences, corpus_file, self._reading(column), watch, ranks)
            callbacks = tuple(callbacks) or self._callbacks
            return self._run(corpus, claimed, callbacks, watch, report_delay)

    def _run(
        self,
        corpus: Corpus,
        files: RunFiles,
        callbacks: Sequence[CallbackAny2Vec],
        watch: Watcher,
        seconds_per_log: float,
    ) -> tuple[int, int]:
        if files.checkpoint and files.resumes:
            self.settings = presets.resumed_from(self.settings, files.checkpoint.identity())
        if self.settings.preset == "auto" and (chosen := presets.chosen(self.settings)):
            values = ", ".join(f"{name}={x:g}" for name, x in chosen.items())
            note = f"Resuming with {values}" if files.resumes else f"Chose {values} for this text"
            watch(Progress("reading", corpus.census.words, note=note))
        return Run(self, corpus, files, callbacks, watch, seconds_per_log).go(self._save_output)

    def _save_output(self, path: PathLike) -> None:
        save_by_suffix(path, self.weights.result, self)

    def _settings_with(self, **changes: Any) -> Settings:
        if changes["encoding"] is not None:
            self._reader.inherited_encoding = None
        return self.settings.with_given(**{name: x for name, x in changes.items() if x is not None})

    def _reading(self, column: Column | None) -> Settings:
        """An earlier call's column serves for later tables, and does not bar plain text."""
        return replace(self.settings, column=if_table(self.column) if column is None else column)

    def _read_and_learn(
        self,
        sentences: Sentences | None,
        files: Paths | None,
        column: Column | None,
        watch: Watcher,
        progress_per: int,
    ) -> Corpus:
        """Read a corpus. If the tokenizer has phrases to learn, they are learned from it."""
        reading, tokenizer, ranks = self._reading(column), as_tokenizer(self.tokenizer), self._ranks
        if tokenizer.phrases_to_learn:
            reading = replace(reading, tokenizer=tokenizer.with_phrases(None))
        corpus = self._reader.read(sentences, files, reading, watch, ranks, progress_per)
        if tokenizer.phrases_to_learn:
            corpus, learned = self._reader.learn_phrases(tokenizer, ranks)
            self.tokenizer, note = learned, f"Found {len(learned.phrases):,} phrases"
            watch(Progress("reading", corpus.census.words, note=note))
        return corpus

    @contextmanager
    def _claim(
        self,
        sentences: Sentences | None,
        corpus_file: Paths | None,
        output: PathLike | None,
        overwrite: bool,
        resume: bool,
        checkpoint_minutes: float,
    ) -> Iterator[RunFiles]:
        inputs = []
        if output is not None:
            is_last_corpus = sentences is None and corpus_file is None
            paths = self._reader.paths if is_last_corpus else paths_of(sentences, corpus_file)
            inputs = inputs_behind(*paths) if paths else inputs_behind(sentences)
        with RunFiles(
            self._ranks,
            output=output,
            output_kinds=[self._KIND, *self._EXPORTED_KINDS],
            inputs=inputs,
            resume=resume,
            overwrite=overwrite,
            checkpoint_minutes=checkpoint_minutes,
        ) as files:
            if files.output and not resume:  # If this run is killed, resuming it must train.
                files.output.finished_run = None
            yield files

    def init_sims(self, replace: bool = False) -> None:
        """Call `init_sims` of `wv` or, for Doc2Vec, of `dv`."""
        self.weights.result.init_sims(replace)

    def get_latest_training_loss(self) -> float:
        """Return the last epoch's mean loss for a prediction. `epoch_losses` has every epoch's."""
        return self.epoch_losses[-1] if self.epoch_losses else 0.0

    def predict_output_word(
        self, context_words_list: Iterable[Key], topn: int = 10
    ) -> list[tuple[Key, float]] | None:
        """Return the likeliest centre words and their chances, or None if no context is known."""
        if not self.negative:
            raise UntrainedError(
                "predict_output_word needs a model with negatives; with hs=1, use score"
            )
        words = checked_words("context_words_list", context_words_list)
        known = [word for word in words if self.wv.has_index_for(word)]
        if not known:
            return None
        if not any(map(np.any, self.syn1neg)):
            raise UntrainedError("the output vectors are not trained; call train first")
        hidden = self.wv[known].sum(axis=0) / (len(known) if self.cbow_mean else 1)
        scores = self.syn1neg @ hidden
        weights = np.exp(scores - scores.max())
        weights /= weights.sum()
        return [
            (self.wv.index_to_key[i], np.float64(weights[i])) for i in best_first(weights, topn)
        ]

    @in_turn
    def score(
        self,
        sentences: Sentences,
        total_sentences: int = 1_000_000,  # gensim's limit. Every sentence is scored here.
        chunksize: int = 100,
        queue_factor: int = 2,
        report_delay: float = 1,
    ) -> HostArray:
        """Return each sentence's log-probability by hierarchical softmax, less unknown words."""
        if not (self.hs and len(self.wv) and any(map(np.any, self.syn1[::-1]))):  # Root first.
            raise UntrainedError("score needs a model that was trained with hs=1")
        if isinstance(sentences, list | tuple) and not sentences:
            return np.zeros(0, dtype=np.float32)
        if isinstance(sentences, LineSentence):  # Its file also has the blank lines that it skips.
            sentences = iter(sentences)
        return log_probabilities(self.weights, self.settings.checked(), sentences)


def _listed(corpus_file: Paths | None) -> Paths | None:
    """An iterator of paths, such as from `glob`, could be gone through only once."""
    return list(corpus_file) if isinstance(corpus_file, Iterator) else corpus_file
