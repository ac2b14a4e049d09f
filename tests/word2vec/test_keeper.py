"""Callbacks cause no copy of the tables until they use them, and never see stale ones."""

import copy
import os
import pickle
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest

from tests.helpers import topic_sentences
from xpnlp import CallbackAny2Vec, Word2Vec
from xpnlp.errors import DivergenceError
from xpnlp.ops import negative_sampling
from xpnlp.word2vec.tables import WorkingTables

SENTENCES = topic_sentences(15)
OPTIONS = {"min_count": 1, "sample": 0, "epochs": 4, "workers": 1}


class After(CallbackAny2Vec):
    """Acts on the model after one epoch, and after the others only looks at its loss."""

    def __init__(self, epoch=None, act=None):
        self.epoch, self.act = epoch, act

    def on_epoch_end(self, model):
        assert model.get_latest_training_loss() > 0 and "vocab=" in repr(model)
        if len(model.epoch_losses) == self.epoch:
            self.act(model)

    def __reduce__(self):
        return CallbackAny2Vec, ()


def new_model(is_held=False, **options):
    model = Word2Vec(**OPTIONS | {"backend": "numpy"} | options)
    model.build_vocab(SENTENCES)
    if is_held:
        assert len(model.wv)
    return model


@pytest.fixture
def after_two_epochs():
    model, seen = new_model(), []
    vectors = model.wv.vectors
    model.train(callbacks=[After(2, lambda _: seen.append(vectors.copy()))])
    return seen[0]


def test_a_callback_that_leaves_the_vectors_alone_causes_no_copy(backend, monkeypatch):
    calls = Counter()

    def counted(method):
        return lambda *given: (calls.update([method.__name__]), method(*given))

    for method in WorkingTables.load, WorkingTables.store:
        monkeypatch.setattr(WorkingTables, method.__name__, counted(method))
    watched = Word2Vec(SENTENCES, callbacks=[After()], backend=backend, **OPTIONS)
    assert calls == {"load": 1, "store": 1}
    plain = Word2Vec(SENTENCES, backend=backend, **OPTIONS)
    np.testing.assert_allclose(watched.wv.vectors, plain.wv.vectors, atol=1e-6)


@pytest.mark.parametrize(
    "through", [lambda model: model, copy.copy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_first_look_sees_what_a_held_array_does(after_two_epochs, through):
    seen = []
    new_model().train(callbacks=[After(2, lambda x: seen.append(through(x).wv.vectors.copy()))])
    np.testing.assert_array_equal(seen[0], after_two_epochs)
    assert (after_two_epochs != new_model().wv.vectors).any(axis=1).all()


@pytest.mark.parametrize(
    "hold", [lambda x: x.wv.vectors, lambda x: x.syn1neg, lambda x: copy.copy(x).wv.vectors]
)
def test_an_edit_through_a_held_array_is_kept(hold):
    model = new_model()
    table = hold(model)
    model.train(callbacks=[After(3, lambda _: table[:, 0].fill(5))])
    assert table[:, 0].min() > 1


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.wv.vectors.fill(0.01),
        lambda model: setattr(model, "weights", new_model(seed=2).weights),
        lambda model: setattr(model, "alpha", 0.01),
        lambda model: model.build_vocab(SENTENCES[:3], update=True),
    ],
)
def test_a_first_change_has_the_effect_that_it_has_on_held_weights(change):
    models = [new_model(is_held) for is_held in (False, True)]
    for model in models:
        model.train(SENTENCES, callbacks=[After(2, change)])
    np.testing.assert_array_equal(*(model.wv.vectors for model in models))


def test_a_callback_that_raises_leaves_its_epochs_vectors(after_two_epochs):
    model = new_model()
    with suppress(ZeroDivisionError):
        model.train(callbacks=[After(2, lambda _: 1 / 0)])
    assert not model._keeper.is_behind
    np.testing.assert_array_equal(model.wv.vectors, after_two_epochs)


def test_a_run_that_diverges_leaves_the_model_as_it_was_last_seen(monkeypatch):
    def spoil(_):
        monkeypatch.setattr(negative_sampling, "train_windows", lambda *_: np.nan)

    model = new_model()
    with pytest.raises(DivergenceError):
        model.train(callbacks=[After(2, spoil)])
    assert model.epoch_losses == []
    np.testing.assert_array_equal(model.wv.vectors, new_model().wv.vectors)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_needs_nothing_from_the_device():
    def fork(model):
        if not (child := os.fork()):
            os._exit(model._keeper.is_behind)
        assert os.waitpid(child, 0)[1] == 0

    new_model().train(callbacks=[After(2, fork)])
