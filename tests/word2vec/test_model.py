import copy
import inspect
import os
import pickle
import threading
import time

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from tests.helpers import assert_knows_topics, make_vectors, topic_sentences, topic_text
from xpnlp import CallbackAny2Vec, KeyedVectors, Word2Vec
from xpnlp.errors import DivergenceError, InputError

SENTENCES = topic_sentences()
QUICK = {"sample": 0, "workers": 1, "epochs": 2}


@pytest.mark.parametrize("options", [{"sg": 1}, {"sg": 0}, {"cbow_mean": 0}], ids=str)
def test_it_learns_which_words_go_together(backend, options):
    model = Word2Vec(SENTENCES, sample=0, epochs=3, backend=backend, **options)
    assert_knows_topics(model.wv)
    assert model.epoch_losses[-1] == model.get_latest_training_loss()
    assert model.epoch_losses[-1] < model.epoch_losses[0] < 6 * np.log(2)
    assert type(model.wv.vectors) is np.ndarray
    assert model.wv.vectors.flags.c_contiguous
    predicted = model.predict_output_word(["a0", "a1", "unknown"], topn=20)
    assert {word[0] for word, _ in predicted[:5]} == {"a"}
    assert sum(chance for _, chance in predicted) == pytest.approx(1)
    assert model.predict_output_word(["unknown"]) is None


def test_the_arguments_and_defaults_are_gensims():
    gensim = pytest.importorskip("gensim.models").Word2Vec
    for method in ("__init__", "build_vocab", "train", "predict_output_word"):
        ours, theirs = (
            [
                (p.name, None if p.name == "workers" else p.default)
                for p in inspect.signature(getattr(model, method)).parameters.values()
                if p.kind == p.POSITIONAL_OR_KEYWORD
            ]
            for model in (Word2Vec, gensim)
        )
        assert ours == theirs


@pytest.mark.parametrize("sg", [0, 1])
def test_a_seed_fixes_every_saved_byte_for_lists_files_and_iterators(tmp_path, sg):
    (tmp_path / "text").write_text(topic_text())

    def saved(seed=1, **corpus):
        Word2Vec(**corpus, sg=sg, seed=seed, workers=1, batch_words=100).save(tmp_path / "model")
        return (tmp_path / "model").read_bytes()

    expected = saved(sentences=SENTENCES)
    assert saved(corpus_file=tmp_path / "text") == expected
    assert saved(sentences=(sentence for sentence in SENTENCES)) == expected
    assert saved(sentences=iter(SENTENCES)) == expected
    assert saved(sentences=map(str.split, topic_text().splitlines())) == expected
    assert saved(seed=2, sentences=SENTENCES)[-999:] != expected[-999:]


def test_one_generator_serves_build_vocab_and_train():
    model, stream = Word2Vec(**QUICK), iter(SENTENCES)
    model.build_vocab(stream)
    assert np.abs(model.wv.vectors).max() == pytest.approx(1 / 100, rel=0.01)
    assert not model.syn1neg.any()
    assert model.train(stream, total_examples=model.corpus_count, epochs=2) == (6000, 6000)
    np.testing.assert_array_equal(model.wv.vectors, Word2Vec(SENTENCES, **QUICK).wv.vectors)
    with pytest.raises(InputError, match="used-up iterator"):
        model.train(iter([]))


def test_a_changed_list_or_file_is_read_again(tmp_path):
    path, sentences = tmp_path / "text", [["a0", "a1"]]
    model = Word2Vec(SENTENCES, **QUICK)
    for size in (1, 2):
        path.write_text("a0 a1\n" * size)
        assert model.train(corpus_file=path, epochs=1)[1] == 2 * size
    for size in (1, 2):
        assert model.train(sentences, epochs=1)[1] == 2 * size
        sentences += sentences


@pytest.mark.parametrize("sg", [0, 1])
def test_every_word_of_a_very_long_sentence_is_trained(sg):
    words = [f"w{n}" for n in range(150_000)]
    model = Word2Vec(min_count=1, sample=0, sg=sg, vector_size=8, epochs=2)
    model.build_vocab([words])
    before = model.wv.vectors.copy()
    assert model.train() == (300_000, 300_000)
    assert (model.wv.vectors != before).any(axis=1).all()


def test_a_corpus_of_six_words_is_still_trained():
    model = Word2Vec([["cat", "say", "meow"], ["dog", "say", "woof"]], min_count=1)
    assert len(model.epoch_losses) == model.epochs
    assert model.syn1neg.any()


def test_integer_tokens_are_keys_and_survive_saving(tmp_path):
    Word2Vec([[10, 1, 500]] * 9, **QUICK).save(tmp_path / "model")
    wv = Word2Vec.load(tmp_path / "model").wv
    assert wv.index_to_key == [10, 1, 500]
    assert {key for key, _ in wv.most_similar(np.int64(1))} == {10, 500}
    np.testing.assert_array_equal(wv[1], wv.vectors[1])
    assert 0 not in wv  # Not row 0, which belongs to the key 10.


def test_training_goes_on_after_a_load_exactly_as_without_one(tmp_path):
    model = Word2Vec(topic_text().splitlines(), tokenizer="words", sg=1, window=3, **QUICK)
    model.save(tmp_path / "model")
    others = Word2Vec.load(tmp_path / "model"), copy.deepcopy(model)
    for each in (model, *others, pickle.loads(pickle.dumps(model))):
        each.train(["A0, a1! A2"] * 5, epochs=1)
        assert (each.tokenizer, each.wv.tokenizer, each.train_count) == ("words", "words", 2)
        assert each.epoch_losses == model.epoch_losses
        np.testing.assert_array_equal(each.wv.vectors, model.wv.vectors)


def test_a_file_of_vectors_alone_is_not_a_model(tmp_path):
    Word2Vec(SENTENCES, **QUICK).wv.save(tmp_path / "vectors")
    with pytest.raises(InputError, match=r"use KeyedVectors\.load"):
        Word2Vec.load(tmp_path / "vectors")
    assert len(KeyedVectors.load(tmp_path / "vectors")) == 20


def test_update_adds_words_and_keeps_what_was_learned():
    model = Word2Vec(SENTENCES, **QUICK)
    keys, vectors, count = list(model.wv.index_to_key), model.wv.vectors.copy(), model.wv.counts[0]
    model.wv.most_similar("a0")
    more = [[keys[0], f"{keys[0][0]}9", f"{keys[0][0]}1"]] * 200 + [["rare"]]
    with pytest.raises(InputError, match="update=True"):
        model.build_vocab(more)
    model.build_vocab(more, update=True, keep_raw_vocab=True)
    assert model.wv.index_to_key == [*keys, more[0][1]]
    assert (model.wv.counts[0] >= count + 200, model.raw_vocab["rare"]) == (True, 1)
    np.testing.assert_array_equal(model.wv.vectors[:-1], vectors)
    model.train(more, total_examples=model.corpus_count, epochs=5)
    assert model.wv.most_similar(more[0][1], topn=1)[0][0][0] == keys[0][0]


def test_callbacks_see_and_may_change_the_current_vectors(backend):
    events = []

    class Watch(CallbackAny2Vec):
        def on_train_begin(self, model):
            events.append("begin")

        def on_epoch_begin(self, model):
            model.wv.vectors[:, 0] = model.syn1neg[:, 0] = (
                0  # Training cannot revive a zero column.
            )

        def on_epoch_end(self, model):
            events.append((model.get_latest_training_loss(), model.wv.similarity("a0", "a1")))

        def on_train_end(self, model):
            events.append("end")

    model = Word2Vec(SENTENCES[:50], callbacks=[Watch()], backend=backend, **QUICK)
    begin, first, second, end = events
    assert (begin, end, [first[0], second[0]]) == ("begin", "end", model.epoch_losses)
    assert first[1] < second[1] == model.wv.similarity("a0", "a1")
    assert not model.wv.vectors[:, 0].any()


def test_progress_counts_every_word_of_every_epoch():
    states = []
    Word2Vec(SENTENCES, epochs=2, progress=states.append)
    assert (states[0].stage, states[0].words, states[0].total_words) == ("reading", 3000, None)
    assert (states[-1].stage, states[-1].words, states[-1].total_words) == ("epoch 2/2", 6000, 6000)


def test_an_interrupt_keeps_the_training_so_far():
    def interrupt(state):
        if state.stage == "epoch 3/5":
            raise KeyboardInterrupt

    model = Word2Vec(sample=0, sg=1, epochs=5)
    model.build_vocab(SENTENCES)
    with pytest.raises(KeyboardInterrupt):
        model.train(progress=interrupt)
    assert len(model.epoch_losses) == 2
    assert_knows_topics(model.wv)


def test_divergence_stops_with_its_cause_and_spares_the_model(backend):
    model = Word2Vec(SENTENCES[:100], sg=1, backend=backend, **QUICK)
    before = model.wv.vectors.copy()
    with pytest.raises(DivergenceError, match="lower alpha"):
        model.train(SENTENCES[:100], start_alpha=1e6)
    np.testing.assert_array_equal(model.wv.vectors, before)


@pytest.mark.parametrize(
    "option",
    [
        {"hs": 2},
        {"max_vocab_size": 0},
        {"null_word": 1},
        {"hashfxn": len},
        {"negative": 0},
        {"epochs": 0},
        {"vector_size": 0},
        {"vector_size": 10**9},
        {"window": 0},
        {"window": 2.5},
        {"workers": 0},
        {"alpha": 0},
        {"alpha": float("nan")},
        {"sample": -1},
        {"sg": 2},
        {"max_final_vocab": 0},
        {"tokenizer": "spaces"},
        {"backend": "torch"},
    ],
    ids=str,
)
def test_a_setting_that_cannot_work_is_refused_by_name(option):
    with pytest.raises(InputError, match=f"^{next(iter(option))}"):
        Word2Vec(SENTENCES, **option)


def test_workers_of_minus_one_means_every_core_and_numpy_numbers_are_taken(tmp_path):
    model = Word2Vec(SENTENCES, workers=-1, sample=0, sg=True, window=np.int64(10**12))
    assert model.workers == Word2Vec().workers >= 1
    assert_knows_topics(model.wv)
    model.save(tmp_path / "model")


@pytest.mark.parametrize(
    ("sentences", "options", "message"),
    [
        ([["a", "b", "a"]], {}, r"no word occurs min_count=5 times \(the most is 2\)"),
        ([["a"], ["b"]] * 5, {}, "no sentence has two words"),
    ],
)
def test_a_corpus_with_nothing_to_learn_names_the_cause(sentences, options, message):
    with pytest.raises(InputError, match=message):
        Word2Vec(sentences, **options)


def test_misuse_of_train_is_refused_and_changes_no_setting():
    with pytest.raises(InputError, match="build_vocab first"):
        Word2Vec().train(SENTENCES)
    model = Word2Vec(SENTENCES, **QUICK)
    with pytest.raises(InputError, match="epochs is 0"):
        model.train(SENTENCES, epochs=0)
    assert model.epochs == 2
    with pytest.raises(InputError, match="not both"):
        model.train(SENTENCES, corpus_file="text")
    with pytest.warns(UserWarning, match="nothing to train on"):
        assert model.train([["hello", "world"]], epochs=1) == (0, 2)


def test_a_huge_loss_counts_as_divergence_though_it_is_finite():
    model = Word2Vec(SENTENCES, **QUICK)
    model.wv.vectors *= -1e4
    with pytest.raises(DivergenceError):
        model.train(SENTENCES, start_alpha=1e-12, end_alpha=0)


def test_skip_gram_is_stable_on_four_words_with_wide_windows_and_many_negatives():
    letters = np.random.default_rng(0).choice(list("ACGT"), size=(500, 100))
    model = Word2Vec(letters, sg=1, window=10, negative=20, alpha=0.05, **QUICK)
    assert np.abs(model.wv.vectors).max() < 2


def test_vectors_lockf_freezes_rows_and_is_saved(backend, tmp_path):
    model = Word2Vec(backend=backend, **QUICK)
    model.build_vocab(SENTENCES[:50])
    model.wv.vectors_lockf = np.arange(20) % 2
    model.build_vocab([["new"] * 9], update=True)
    model.save(tmp_path / "model")
    model, before = Word2Vec.load(tmp_path / "model", backend=backend), model.wv.vectors
    model.train([*SENTENCES[:50], ["new", "a0"]])
    assert (model.wv.vectors != before).any(axis=1).tolist() == [False, True] * 10 + [True]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        ("wv", "counts", np.ones(30, int)),
        ("wv", "counts", np.zeros(20, int)),
        ("wv", "key_to_index", {"a0": 20}),
        ("wv", "vectors", np.zeros((9, 100))),
        ("wv", "vectors_lockf", np.full(20, 0.5)),
        ("model", "vector_size", 8),
    ],
)
def test_attributes_that_a_script_has_put_out_of_step_are_refused(owner, name, value):
    model = Word2Vec(SENTENCES, **QUICK)
    setattr(model.wv if owner == "wv" else model, name, value)
    with pytest.raises(InputError):
        model.train(SENTENCES)


def test_a_few_sentences_train_their_own_rows_of_a_large_model(backend):
    model = Word2Vec(min_count=1, vector_size=8, sg=1, sample=0, backend=backend)
    model.build_vocab([range(100_000), *SENTENCES])
    before = model.wv.vectors.copy()
    model.train([["a0", "unknown", 99_999]], epochs=20)
    moved = np.flatnonzero((model.wv.vectors != before).any(axis=1))
    assert [model.wv.index_to_key[row] for row in moved] == ["a0", 99_999]
    assert 50 < model.syn1neg.any(axis=1).sum() <= 2 + 2 * 20 * 5
    assert model.syn1neg[model.wv.get_index(99_999)] @ model.wv["a0"] > 0


def test_build_vocab_reads_a_pipe_afresh_and_train_does_not(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    model = Word2Vec(min_count=1)
    for text in ("a b", "c d"):
        threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
        model.build_vocab(corpus_file=pipe, update=True)
        model.train(corpus_file=pipe)
    assert model.wv.index_to_key == list("abcd")


def test_start_from_copies_pretrained_vectors_and_freezes_the_chosen(backend):
    pretrained = make_vectors(["a0", "a1", "b0", "other"], np.eye(4, 100))
    for freeze, frozen in ((True, ["a0", "a1", "b0"]), (["a1"], ["a1"]), (False, [])):
        model = Word2Vec(backend=backend, **QUICK)
        model.build_vocab(SENTENCES[:30])
        assert model.start_from(pretrained, freeze) == 3
        np.testing.assert_array_equal(model.wv["b0"], pretrained["b0"])
        model.train()
        assert [w for w in ("a0", "a1", "b0") if (model.wv[w] == pretrained[w]).all()] == frozen
    with pytest.raises(InputError, match="size 100, but vector_size is 7"):
        Word2Vec(vector_size=7).start_from(pretrained)


def test_a_mapped_model_answers_but_does_not_train(tmp_path):
    Word2Vec(SENTENCES, sg=1, **QUICK).save(tmp_path / "model")
    model = Word2Vec.load(tmp_path / "model", mmap="r")
    assert_knows_topics(model.wv)
    with pytest.raises(InputError, match="without mmap"):
        model.train(SENTENCES)


@pytest.mark.parametrize("change", [{"alpha": 0.1}, {"min_alpha": 0.02}, {"window": 1}], ids=str)
def test_a_setting_that_a_callback_changes_is_obeyed(change):
    class Change(CallbackAny2Vec):
        def on_epoch_begin(self, model):
            for name, value in change.items():
                setattr(model, name, value)

    changed = Word2Vec(SENTENCES, callbacks=[Change()], **QUICK)
    np.testing.assert_array_equal(
        changed.wv.vectors, Word2Vec(SENTENCES, **QUICK, **change).wv.vectors
    )


def test_compiling_does_not_count_as_training_time():
    class Compile(CallbackAny2Vec):
        def on_epoch_end(self, model):
            with global_compiler_lock:
                time.sleep(0.1)

    started = time.perf_counter()
    model = Word2Vec(SENTENCES[:50], callbacks=[Compile()], **QUICK)
    assert 0 < model.total_train_time < time.perf_counter() - started - 0.1 * model.epochs


def test_a_callback_may_end_the_run_by_lowering_epochs():
    class Enough(CallbackAny2Vec):
        def on_epoch_end(self, model):
            model.epochs = 1

    assert len(Word2Vec(SENTENCES, callbacks=[Enough()], **QUICK).epoch_losses) == 1


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize("exponent", [0.75, 0, -0.5])
def test_a_word_that_was_added_by_hand_does_not_stop_training(tmp_path, update, exponent):
    model = Word2Vec(SENTENCES, workers=1, ns_exponent=exponent)
    model.wv["<pad>"], model.wv["used"] = np.zeros(100), np.full(100, 0.01)
    model.save(tmp_path / "model")
    for each in (model, Word2Vec.load(tmp_path / "model")):
        if update:
            each.build_vocab([["new", "a0"]] * 9, update=True)
        each.train([*SENTENCES, *[["used", "new", "a0", "a1"]] * 50])
        assert each.syn1neg.shape == each.wv.vectors.shape == (22 + update, 100)
        assert not each.wv["<pad>"].any() and not each.syn1neg[20].any()
        assert (each.wv["used"] != np.float32(0.01)).any()


@pytest.mark.parametrize(
    ("encoding", "line"), [("gb18030", "中文 汉字"), ("latin-1", "für größer")]
)
def test_a_saved_model_reads_its_own_file_again_and_a_later_one_in_utf_8(tmp_path, encoding, line):
    for name in (encoding, "utf-8"):
        (tmp_path / name).write_text(f"{line}\n" * 9, encoding=name)
    Word2Vec(corpus_file=tmp_path / encoding, encoding=encoding, **QUICK).save(tmp_path / "model")
    model = Word2Vec.load(tmp_path / "model")
    for name in (encoding, "utf-8", encoding):
        assert model.train(corpus_file=tmp_path / name, epochs=1) == (18, 18)
