import threading
from collections import Counter
from functools import partial
from itertools import chain

import numpy as np
import pytest

from bench.staleness import H100_CAPACITY, as_on_an_h100
from tests.helpers import assert_knows_topics, shape_of_step, topic_sentences
from xpnlp import Doc2Vec, FastText, TaggedDocument, Word2Vec
from xpnlp.errors import DivergenceError
from xpnlp.kernels.cuda import stretches
from xpnlp.kernels.cuda.negative_sampling import Capacity, capacity_for
from xpnlp.ops import lanes, scheduling


def documents(sentences, **options):
    """Each sentence has a tag of its own, and one that all share."""
    return Doc2Vec([TaggedDocument(s, [k, "all"]) for k, s in enumerate(sentences)], **options)


SUBWORDS = partial(FastText, min_n=1, max_n=2, bucket=100)  # Five words share "<a", and four "0>".
MODELS = {
    "skip-gram": partial(Word2Vec, sg=1),
    "cbow": Word2Vec,
    "cbow-sum": partial(Word2Vec, cbow_mean=0),
    "skip-gram subwords": partial(SUBWORDS, sg=1),
    "cbow subwords": SUBWORDS,
    "skip-gram hs": partial(Word2Vec, sg=1, hs=1, negative=0),
    "cbow hs and negatives": partial(Word2Vec, hs=1),
    "skip-gram subwords hs": partial(SUBWORDS, sg=1, hs=1, negative=0),
    "dm": documents,
    "dbow": partial(documents, dm=0),
    "dbow_words hs": partial(documents, dm=0, dbow_words=1, hs=1, negative=0),
}


def vectors_of(model):
    return np.concatenate([model.wv.vectors, getattr(model, "dv", model.wv).vectors])


@pytest.mark.parametrize("name", MODELS)
def test_a_gpu_trains_each_model_as_the_definition_does(gpu, name):
    """So short a text has one window in flight."""
    train = partial(MODELS[name], topic_sentences(15), sample=0.01, min_count=1, epochs=2)
    cuda = train(backend="cupy")
    with as_on_an_h100():
        defined = train(backend="numpy")
    np.testing.assert_allclose(vectors_of(cuda), vectors_of(defined), atol=2e-5)
    assert cuda.epoch_losses == pytest.approx(defined.epoch_losses, rel=1e-4)


def test_both_backends_train_alike_when_one_window_is_in_flight(gpu):
    """Most of these windows repeat a row, whose second use on a CPU sees the first one's change."""
    options = {"sg": 1, "sample": 0.01, "workers": 1, "epochs": 2, "max_final_vocab": 17}
    cpu, cuda = (Word2Vec(topic_sentences(60), backend=b, **options) for b in ("numpy", "cupy"))
    np.testing.assert_allclose(cuda.wv.vectors, cpu.wv.vectors, atol=5e-3)
    assert cuda.epoch_losses == pytest.approx(cpu.epoch_losses, rel=2e-3)


def test_a_corpus_too_large_for_the_gpu_goes_there_in_stretches(gpu, monkeypatch):
    monkeypatch.setattr(scheduling, "free_gpu_bytes", lambda: 0)
    monkeypatch.setattr(scheduling, "GPU_STRETCH", 1000)
    monkeypatch.setattr(lanes, "MIN_STEPS", 100)
    assert_knows_topics(Word2Vec(topic_sentences(), sg=1, sample=0, epochs=2, backend="cupy").wv)


@pytest.mark.parametrize("keeps", [False, True])
def test_the_following_stretch_goes_up_unasked_and_arrives_whole(gpu, monkeypatch, keeps):
    monkeypatch.setattr(stretches, "_PINNED_IDS", 7)
    ids, reads, has_begun = np.arange(50, dtype=np.int32), Counter(), threading.Event()

    class WatchedIds:
        def __getitem__(self, span):
            reads[span.start] += 1
            if span.start == 0:
                has_begun.set()
            return ids[span]

    spans = [slice(0, 20), slice(20, 20), slice(20, 50)]
    uploads = stretches.StretchUploads(WatchedIds(), spans, keeps)
    for stretch, following in 2 * [(2, 0), (0, 1), (1, None)]:
        assert uploads.fetch(stretch, following).tolist() == ids[spans[stretch]].tolist()
        assert has_begun.wait(10)
    assert set(reads.values()) == {1 if keeps else 2}


def test_each_document_keeps_its_tags_in_later_stretches(gpu, monkeypatch):
    monkeypatch.setattr(scheduling, "GPU_STRETCH", 50)
    sentences = topic_sentences(24)
    model = documents(sentences, dm=0, sample=0, min_count=1, epochs=8, alpha=0.1, backend="cupy")
    for tag, sentence in enumerate(sentences):
        [(nearest, _)] = model.dv.most_similar(tag, topn=1)
        assert sentences[nearest][0][0] == sentence[0][0]


def test_an_epoch_on_the_gpu_is_one_launch_and_a_few_waits(simulator):
    model = Word2Vec(topic_sentences(20), sample=0, min_count=1, backend="cupy")
    totals = []
    for epochs in (1, 2):
        with simulator.counting() as counts, simulator.launches() as launches:
            model.train(topic_sentences(20), epochs=epochs)
        totals.append(counts + Counter(launch.name for launch in launches))
    epoch = totals[1] - totals[0]
    assert (epoch["train_windows"], epoch["uploads"]) == (1, 0)
    assert epoch["waits"] <= 5
    assert not any(launch.fills_float64 for launch in launches)


@pytest.mark.parametrize("name", ["skip-gram subwords hs", "dm"])
def test_a_first_run_needs_at_most_twelve_kernels(simulator, name):
    with simulator.launches() as launches:
        MODELS[name](topic_sentences(15), min_count=1, epochs=1, backend="cupy")
    # The probe has already run, to see whether there is a GPU.
    assert len({"probe", *(launch.name for launch in launches)}) <= 12


@pytest.fixture
def at_full_load(monkeypatch):
    """Trains with the xp step and all of an H100's windows in flight on the same 20 words."""
    monkeypatch.setattr(lanes, "MIN_STEPS", 8)

    def train(name, as_one_document=False, **options):
        sentences = topic_sentences(H100_CAPACITY.lanes, length=lanes.MIN_STEPS)
        if as_one_document:
            sentences = [list(chain.from_iterable(sentences))]
        with as_on_an_h100() as plans:
            model = MODELS[name](sentences, vector_size=8, sample=0, epochs=3, **options)
        assert {plan.count for plan in plans} == {H100_CAPACITY.lanes}
        return model

    return train


@pytest.mark.parametrize(("as_one_document", "alpha"), [(False, 0.025), (True, 0.5)])
@pytest.mark.parametrize("name", MODELS)
def test_thousands_of_windows_in_flight_stay_finite(at_full_load, name, as_one_document, alpha):
    model = at_full_load(name, as_one_document, alpha=alpha)
    assert model.epoch_losses[-1] < model.epoch_losses[0]
    assert np.abs(vectors_of(model)).max() < 5


@pytest.mark.parametrize("name", ["skip-gram", "cbow hs and negatives"])
def test_summed_rows_stay_finite_only_since_their_limits_count_the_delay(monkeypatch, name):
    monkeypatch.setattr(lanes, "MIN_STEPS", 64)
    sentences = topic_sentences(128, length=64)
    train = partial(MODELS[name], sentences, vector_size=8, sample=0, epochs=3, alpha=0.5)
    with as_on_an_h100(capacity=Capacity(128, 40)) as plans:
        losses = train().epoch_losses
        assert losses[-1] < losses[0] and all(all(plan.summed_rows) for plan in plans)
        rate_limits = lanes._rate_limits
        monkeypatch.setattr(lanes, "_rate_limits", lambda *given: rate_limits(*given[:-1], 1.0))
        with pytest.raises(DivergenceError), np.errstate(all="ignore"):
            train()


def test_summed_rows_take_only_shared_memory_that_no_lane_needs(simulator):
    shapes = (shape_of_step(True, skip_gram, True, 100, 5, 5) for skip_gram in (True, False))
    assert list(map(capacity_for, shapes)) == [(H100_CAPACITY.lanes, 3), H100_CAPACITY]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["skip-gram", "cbow subwords", "skip-gram hs", "dbow"])
def test_without_the_rate_limits_they_diverge(at_full_load, monkeypatch, name):
    monkeypatch.setattr(lanes, "RATE_BUDGET", 1e9)
    with pytest.raises(DivergenceError):
        at_full_load(name, as_one_document=True)


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{"sg": 1}, {"sg": 0}, {"cbow_mean": 0, "alpha": 0.5}], ids=str)
def test_a_real_gpu_at_full_load_learns_twenty_words(real_gpu, options):
    sentences = topic_sentences(1000) * 1000
    assert_knows_topics(Word2Vec(sentences, sample=0, epochs=1, backend="cupy", **options).wv)


@pytest.mark.gpu
def test_a_real_gpu_runs_the_windows_that_the_staleness_check_assumes(real_gpu):
    shape = shape_of_step(True, True, True, 100, 5, 5)
    per_multiprocessor = capacity_for(shape).lanes / real_gpu["MultiProcessorCount"]
    assert 16 <= per_multiprocessor <= H100_CAPACITY.lanes / 132
