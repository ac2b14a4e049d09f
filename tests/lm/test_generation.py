import threading
from contextvars import copy_context
from itertools import zip_longest
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny_gpt2
from xpnlp import LanguageModel
from xpnlp.errors import InputError
from xpnlp.kernels.cpu.team import _leader
from xpnlp.lm.spelling import Speller, stop_pattern
from xpnlp.text.lexicon import END, learn_lexicon

PROMPTS = ["", "a", "abc de\n\n\tab cde abcde", "ed c", "a"]
GREEDY = {"temperature": 0, "repetition_penalty": 3}
SUBWORDS = learn_lexicon(["a  bb ccc 猫"] * 9, 99, "subwords", None)


def test_a_batch_writes_what_each_prompt_does_alone(untrained):
    stop = "".join(untrained.stream(PROMPTS[2], 4, **GREEDY))
    alone = [untrained.generate(prompt, 20, stop=stop, **GREEDY) for prompt in PROMPTS]
    assert untrained.generate(PROMPTS, 20, stop=stop, **GREEDY) == alone
    assert len({len(text) - len(prompt) for text, prompt in zip(alone, PROMPTS, strict=True)}) > 1
    assert untrained.generate(PROMPTS[2:4], 20, samples=2, **GREEDY) == [
        untrained.generate(prompt, 20, **GREEDY) for prompt in np.repeat(PROMPTS[2:4], 2)
    ]


def test_samples_differ_and_do_not_depend_on_the_batch(untrained, monkeypatch):
    texts = untrained.generate("ab", 30, samples=5, stop=["cd", "\n"], seed=1)
    assert len(set(texts)) > 2
    assert texts[0] == untrained.generate("ab", 30, stop=["cd", "\n"], seed=1)
    monkeypatch.setattr(type(untrained.network), "texts_at_once", lambda *_: 2)
    assert untrained.generate("ab", 30, samples=5, stop=["cd", "\n"], seed=1) == texts


def test_samples_in_several_batches_read_their_prompt_once(untrained, monkeypatch):
    options = {"samples": 12, "stop": "b", "seed": 1}
    expected, kind = untrained.generate("abcde", 30, **options), type(untrained.network)
    monkeypatch.setattr(kind, "texts_at_once", lambda *_: 2)
    with patch.object(kind, "start", autospec=True, side_effect=kind.start) as start:
        assert untrained.generate("abcde", 30, **options) == expected
    assert start.call_count == 1


@pytest.mark.filterwarnings("error:.*without.* graphs")
def test_a_gpu_replays_a_batch_with_one_wait_a_token(untrained, simulator, tmp_path):
    untrained.save(tmp_path / "model")
    model, options = LanguageModel.load(tmp_path / "model", "cupy"), {"stop": "b", "seed": 3}
    prompts = PROMPTS[1:4]
    expected = untrained.generate(prompts, 12, samples=3, repetition_penalty=2, **options)
    assert model.generate(prompts, 12, samples=3, repetition_penalty=2, **options) == expected
    assert model.score(PROMPTS) == pytest.approx(untrained.score(PROMPTS), 1e-4)

    def write(tokens):
        with simulator.counting() as counts:
            LanguageModel.load(tmp_path / "model", "cupy").generate(["a", "bc"], tokens, seed=0)
        return counts

    more = write(6) - write(4)
    assert (more["waits"], more["replays"]) == (2, 2)


def test_streams_join_to_the_text_and_leave_no_context_behind(untrained):
    streams = [untrained.stream("ab", 25, seed=seed) for seed in (1, 2)]
    before, pairs = dict(copy_context()), []
    for pair in zip_longest(*streams, fillvalue=""):
        assert dict(copy_context()) == before and not _leader.sizes
        pairs.append(pair)
    texts = ["ab" + "".join(pieces) for pieces in zip(*pairs, strict=True)]
    assert texts == [untrained.generate("ab", 25, seed=seed) for seed in (1, 2)]

    stream, rest = untrained.stream("ab", 25, seed=1), []
    first = next(stream)
    thread = threading.Thread(target=rest.extend, args=[stream])
    thread.start()
    thread.join()
    assert "".join(["ab", first, *rest]) == texts[0]


def spelled(lexicon, ids, prompt="", stops=()):
    speller, pieces = Speller(lexicon, prompt, stop_pattern(list(stops))), []
    for id_ in ids:
        if not speller.is_finished:
            pieces.append(speller.add(id_))
    return [*pieces, speller.finish()]


@given(st.text("ab\n猫😀 ", max_size=20), st.lists(st.text("ab\n猫", min_size=1, max_size=3)))
def test_pieces_are_whole_characters_up_to_the_first_stop(gpt2_and_weights, text, stops):
    lexicon = gpt2_and_weights[0].lexicon
    ids = lexicon.encode(text)
    seen = (lexicon.spell(ids[:count]) for count in range(len(ids) + 1))
    stopped = next((start for start in seen if any(stop in start for stop in stops)), text)
    cut = min((stopped.index(stop) for stop in stops if stop in stopped), default=len(text))
    assert "".join(spelled(lexicon, [*ids, lexicon.end, *ids], stops=stops)) == text[:cut]
    assert "".join(spelled(lexicon, [*ids, *lexicon.encode("猫")[:2]])) == text


@given(st.lists(st.lists(st.sampled_from(SUBWORDS.encode("a  bb ccc 猫犬 \u3000 b"))), min_size=1))
def test_a_model_without_spacing_writes_tidy_lines(lines):
    first, *others = lines
    ids = [*first, *(id_ for line in others for id_ in [END, *line])]
    for prompt, start in ("x", SUBWORDS.spell(first)), ("x ", SUBWORDS.spell(first).lstrip()):
        expected = "\n".join([start, *map(SUBWORDS.decode, others)])
        assert "".join(spelled(SUBWORDS, ids, prompt)) == expected


@pytest.mark.parametrize("penalty", [1, 1.5])
def test_gpt2_takes_the_best_token_after_its_prompt_alone(gpt2_and_weights, penalty):
    (model, weights), prompt = gpt2_and_weights, "the  cat\n"
    ids = model.lexicon.encode(prompt)
    while len(ids) < 25 and ids[-1] != model.lexicon.end:
        scores = tiny_gpt2.logits(weights, ids)[-1]
        scores[ids] = np.where(scores[ids] < 0, scores[ids] * penalty, scores[ids] / penalty)
        ids.append(int(scores.argmax()))
    text = model.lexicon.spell(ids).removesuffix(tiny_gpt2.END).rstrip("\ufffd")
    length = 25 - len(model.lexicon.encode(prompt))
    assert model.generate(prompt, length, temperature=0, repetition_penalty=penalty) == text


def test_gpt2_stops_at_its_end_token(gpt2_and_weights):
    texts = gpt2_and_weights[0].generate("", 10**9, samples=3, temperature=100, seed=0)
    assert all(texts) and tiny_gpt2.END not in "".join(texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop": ["a", ""]}, "stop string is empty"),
        ({"stop": 3}, "stop is 3, not a string"),
        ({"repetition_penalty": 0}, "repetition_penalty is 0"),
        ({"prompt": ["a", "b"]}, "not a string"),
    ],
)
def test_a_stream_names_a_mistake_before_its_first_piece(untrained, options, message):
    with pytest.raises(InputError, match=message):
        untrained.stream(**options)
