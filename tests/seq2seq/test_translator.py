from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from tests.helpers import spelling_pairs
from xpnlp import Seq2Seq, get_namespace
from xpnlp.errors import InputError
from xpnlp.seq2seq.ragged import RaggedIds, pair_batches
from xpnlp.seq2seq.recurrent import EncoderDecoder
from xpnlp.seq2seq.settings import PRESETS, Settings
from xpnlp.seq2seq.transformer import Transformer
from xpnlp.testing import gradcheck

PAIRS = spelling_pairs()
SOURCES, TARGETS = RaggedIds.of([[2, 3, 4], [5], [6, 2]]), RaggedIds.of([[3], [4, 4, 2], [5, 6]])
NETWORKS = [
    (Transformer, {"layers": 2, "heads": 2}),
    (Transformer, {"heads": 1, "norm": "post"}),
    (EncoderDecoder, {}),
    (EncoderDecoder, {"reverse": True, "peeky": True, "attention": "dot", "cell": "gru"}),
    (EncoderDecoder, {"bidirectional": True, "attention": "cosine", "tied": True}),
    (EncoderDecoder, {"layers": 3, "residual": True, "attention": "mlp"}),
]


def build(kind, options):
    sizes = {"embedding_size": 4, "hidden_size": 5, "embedding_scale": 1}
    settings = Settings(**sizes, dropout=0.1, smoothing=0.1, **options)
    return kind(get_namespace(), 7, settings, np.random.default_rng(0))


@pytest.fixture(scope="module", params=["transformer", "lstm"])
def model(request):
    sizes = {"embedding_size": 32, "hidden_size": 64, "layers": 1, "batch_tokens": 200, "lr": 0.01}
    options = {"tokenizer": "whitespace", "dropout": 0, "epochs": 40, "backend": "numpy"}
    return Seq2Seq.train(iter(PAIRS[50:]), preset=request.param, **sizes, **options)


@pytest.mark.parametrize(("kind", "options"), NETWORKS)
def test_the_whole_backward(kind, options):
    network = build(kind, options)
    gradcheck(network, *network.lay_out(SOURCES, TARGETS), samples=3)


@pytest.mark.parametrize(("kind", "options"), NETWORKS)
def test_cached_decoding_equals_uncached_while_hypotheses_are_shuffled(kind, options):
    network, rng = build(kind, options), np.random.default_rng(0)
    state, rows = network.start(SOURCES), [(sentence, []) for sentence in range(3)]
    for parents in [[0, 0], [1, 1], [2, 2]], [[1, 0], [5, 5]], [[3, 2]], [[0, 0]]:
        scores, state = network.step(np.array([[0, *ids][-1] for _, ids in rows]), state)
        for row, (sentence, ids) in zip(scores, rows, strict=True):
            source, target, _ = network.lay_out(SOURCES.take([sentence]), RaggedIds.of([ids]))
            features, _ = network.features(source, target)
            np.testing.assert_allclose(row, network.output.affine(features[-1]).ravel(), atol=1e-4)
        state = network.select(state, np.array(parents))
        rows = [(rows[p][0], [*rows[p][1], rng.integers(2, 7)]) for p in np.ravel(parents)]


@given(st.lists(st.lists(st.integers(1, 9), max_size=12), min_size=1, max_size=60), st.booleans())
def test_batches_hold_each_pair_once_and_keep_to_their_size(lists, pads):
    sources = RaggedIds.of(lists)
    assert sources.flipped().as_lists() == [ids[::-1] for ids in lists]
    batches = list(
        pair_batches(sources, sources.flipped(), np.random.default_rng(0), 30, None, pads)
    )
    found = [pair for b in batches for pair in zip(*(s.as_lists() for s in b.inputs), strict=True)]
    assert sorted(found) == sorted((ids, ids[::-1]) for ids in lists)
    assert all(0 < batch.size <= 30 + 13 for batch in batches)


def test_one_long_pair_does_not_pad_a_whole_batch():
    both = RaggedIds.of([[2] * 5] * 500 + [[2] * 400])
    batches = pair_batches(both, both, np.random.default_rng(0), 1000)
    assert max(batch.inputs[0].padded(0).size for batch in batches) <= 2000


@pytest.mark.parametrize("beam", [1, 4])
def test_it_translates_sentences_that_it_has_not_seen(model, beam):
    result = model.evaluate(PAIRS[:50], beam=beam)
    assert result.exact_match > 0.8 and result.chrf > 90 and result.sentences == 50
    assert "tok:zh" in result.bleu_signature


def test_the_batch_makes_no_difference_and_blank_lines_stay(model):
    lines = ["", *(source for source, _ in PAIRS[:40]), " \t", "one"]
    together = model.translate(lines)
    assert (together[0], together[-2], together[-1]) == ("", "", "一")
    assert together == model.translate(lines, batch_size=1) == model.translate(lines[::-1])[::-1]
    assert model.translate("one\n\none\n") == "一\n\n一\n"


def test_a_path_is_translated_line_for_line(model, tmp_path):
    (tmp_path / "source.txt").write_text("one\r\n\r\none", "utf-8-sig", newline="")
    assert model.translate(tmp_path / "source.txt") == ["一", "", "一"]


def test_unknown_words_and_long_lines_are_reported(model):
    with pytest.warns(UserWarning, match=r"1 of the 4 tokens of the text \(25.0%\)"):
        model.translate("one two emu three")
    with pytest.raises(InputError, match="line 2 has 1,025 tokens, and the limit is 1,024"):
        model.translate(["one", "one " * 1025])


def test_scores_are_those_of_decoding_step_by_step(model):
    sources, targets = zip(*PAIRS[:5], ("one", ""), ("", "一"), ("two", "六 六 六"), strict=True)
    per_token = model.score(sources, targets, per_token=True)
    for source, target, tokens in zip(sources, targets, per_token, strict=True):
        state, expected = model.network.start(RaggedIds.of([model.lexicon.encode(source)])), []
        for last, wanted in pairwise([0, *model.lexicon.encode(target), 0]):
            [scores], state = model.network.step(np.array([last]), state)
            expected.append(log_softmax(scores)[wanted])
        assert [token for token, _ in tokens] == [*target.split(), "<eos>"]
        np.testing.assert_allclose([log_p for _, log_p in tokens], expected, atol=1e-4)
        assert model.score(source, target) == pytest.approx(sum(expected), abs=1e-3)


def test_scores_refuse_uneven_sides_and_pass_over_a_long_pair(model):
    with pytest.raises(InputError, match="not aligned"):
        model.score(["one", "two"], ["一"])
    with pytest.raises(InputError, match="two strings"):
        model.score("one", ["一"])
    with pytest.warns(UserWarning, match="the first on line 1"):
        long, short = model.score(["one " * 1025, "one"], ["一", "一"])
    assert np.isnan(long) and short == model.score("one", "一")


@pytest.mark.parametrize("penalty", [0, 1])
def test_n_best_lists_are_distinct_and_agree_with_scores(model, penalty):
    sources = [source for source, _ in PAIRS[:8]]
    lists = model.translate(sources, n_best=3, length_penalty=penalty)
    assert [best[0].text for best in lists] == model.translate(sources, length_penalty=penalty)
    for source, best in zip(sources, lists, strict=True):
        texts, scores, log_ps = zip(*best, strict=True)
        assert len(set(texts)) == 3 and list(scores) == sorted(scores, reverse=True)
        assert log_ps == pytest.approx(model.score([source] * 3, texts), abs=1e-4)
        lengths = np.array([len(text.split()) + 1 for text in texts])
        assert scores == pytest.approx(log_ps / lengths**penalty, abs=1e-4)


def test_n_best_widens_the_beam_and_options_are_checked(model):
    assert len(model.translate("one two", n_best=7, beam=1)) == 7
    with pytest.raises(InputError, match="n_best is 0"):
        model.translate("one", n_best=0)
    with pytest.raises(InputError, match="no option layers"):
        model.translate("one", layers=3)


def test_attention_points_at_the_word_being_translated(model, tmp_path):
    alignment = model.attention("two five one four")
    assert (alignment.source[:2], alignment.translation) == (["two", "five"], "二 五 一 四")
    np.testing.assert_allclose(alignment.weights.sum(axis=1), 1, atol=1e-5)
    # Some of a Transformer's heads look elsewhere, so only the mean is sure.
    assert np.diag(alignment.weights)[:4].mean() > 0.3


def test_a_reversed_source_is_drawn_in_its_own_order():
    network = build(EncoderDecoder, {"attention": "dot"})
    source, target = SOURCES.take([0]), TARGETS.take([1])
    onwards = network.alignment(source.flipped(), target)
    network.encoder.reverse = True
    assert (network.alignment(source, target) == onwards[:, [2, 1, 0, 3]]).all()


def test_eight_layers_with_residual_connections_train():
    options = {"layers": 8, "embedding_size": 32, "hidden_size": 32, "lr": 0.005, "dropout": 0}
    model = Seq2Seq.train(PAIRS[50:], preset="lstm", tokenizer="whitespace", epochs=15, **options)
    assert model.evaluate(PAIRS[:50]).exact_match > 0.8


def test_a_saved_model_is_the_same_on_either_backend(model, backend, tmp_path):
    model.save(tmp_path / "model")
    loaded, pairs = Seq2Seq.load(tmp_path / "model", backend), (["two one", "six"], ["二 一", "五"])
    assert loaded.translate("two one", beam=2) == "二 一"
    assert loaded.score(*pairs) == pytest.approx(model.score(*pairs), abs=1e-3)


@pytest.mark.parametrize("name", ["translator-lstm-v1", "translator-transformer-v1"])
def test_a_file_of_version_1_opens(name):
    model = Seq2Seq.load(Path(__file__).parent.parent / "data" / f"{name}.xpnlp")
    assert model.translate("two five one") == "二 五 一"


@given(st.sampled_from(list(PRESETS)), st.floats(0.5, 10))
def test_every_preset_suits_any_size_of_text(preset, digits):
    settings = Settings.chosen(PRESETS[preset], round(10**digits), {})
    assert settings.embedding_size % settings.heads == 0
