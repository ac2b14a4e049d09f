from itertools import product
from pathlib import Path

import pytest

from tests.helpers import spelling_pairs
from xpnlp import Seq2Seq
from xpnlp.errors import InputError
from xpnlp.seq2seq.corpus import prepare
from xpnlp.seq2seq.documents import is_untranslatable, suit_to_pairs
from xpnlp.seq2seq.settings import Settings

SENTENCES = [(f"{en} .", zh.replace(" ", "") + "。") for en, zh in spelling_pairs(300)]
PARAGRAPHS = [(f"{en} {en}", zh + zh) for en, zh in SENTENCES]
SUMS = [(f"{n}+7", str(n + 7)) for n in range(100)]
DATES = [pair for n in range(1, 29) for pair in [(f"Sep. {n}", f"09-{n}"), (f"9/{n}", f"09-{n}")]]
SPELLED = [(f"I saw {n}.", f"I saw {'one' * n}.") for n in range(1, 30)]
TINY = {"embedding_size": 32, "hidden_size": 32, "layers": 1, "batch_tokens": 200, "dropout": 0}


@pytest.fixture(scope="module")
def model():
    return Seq2Seq.train(SENTENCES, **TINY, lr=0.01, epochs=12, backend="numpy")


def decided(pairs, start=None, **given):
    lexicon, training, _ = prepare(pairs, None, "chars", None)
    settings = Settings(**given)
    settings = suit_to_pairs(settings, given, lexicon, training, start)
    return settings.split_sentences, settings.copy_untranslatable


def test_training_decides_from_the_pairs():
    assert decided([*SENTENCES, ("@@", "一。"), *PARAGRAPHS[:9]]) == (True, True)
    assert decided([*SENTENCES, *((f"{n}.5", f"{n},5") for n in range(40))]) == (True, True)
    assert decided(PARAGRAPHS) == (False, True)
    assert decided(SUMS) == decided(DATES) == (False, False)
    assert decided(SPELLED) == (True, False)
    assert decided(SUMS, split_sentences=True, copy_untranslatable=True) == (True, True)


def test_fine_tuning_keeps_a_decision_unless_the_pairs_go_against_it(model):
    assert decided(spelling_pairs(50), model.settings) == (True, True)
    assert decided(SUMS, model.settings) == (True, False)
    assert decided(SENTENCES, Settings()) == (False, False)
    tuned = model.fine_tune(PARAGRAPHS[:40], epochs=1, abbreviations="Sra. AVDA.").settings
    assert (tuned.split_sentences, tuned.copy_untranslatable) == (False, True)
    assert tuned.abbreviations == "avda sra"


def test_what_has_nothing_to_translate():
    copied = (
        "1,234.5|-----|* * *|12:30 – 14:00|３．５％|😀|v1.2.3|2020-01-01T10:00Z|<br/>|@ann|a@b.org|"
        "https://example.org/中文?a=b|(www.example.org)|notes.txt|/usr/bin/env|C:\\a\\b|3fa9c01|"
        "https://example.org/a。"
    )
    translated = (
        "A|I.|是|3 cats|3rd|and/or|e.g.|See a@b.org|见https://example.org|a.org很好|<b>No</b>|"
        "www.example.org/zh上有说明。"
    )
    assert [text for text in copied.split("|") if not is_untranslatable(text)] == []
    assert [text for text in translated.split("|") if is_untranslatable(text)] == []


def test_a_document_is_split_copied_and_joined(model, tmp_path):
    model.save(tmp_path / "model")
    model = Seq2Seq.load(tmp_path / "model")
    sentences = ["one two .", "three .", "six four five ."]
    alone, paragraph = model.translate(sentences), " ".join(sentences)
    assert all(translation.endswith("。") for translation in alone)
    document = f"{paragraph}\n\n--  --\r\nthree . https://example.org"
    expected = f"{''.join(alone)}\n\n--  --\n{alone[1]}https://example.org"
    assert model.translate(document) == expected
    assert model.translate(paragraph, split_sentences=False) != "".join(alone)
    assert model.translate("12", copy_untranslatable=False) != "12"
    assert model.evaluate([(paragraph, "".join(alone)), ("12", "12")]).exact_match == 1
    assert model.evaluate([("12", "12")]).unknown_share == 0


def test_the_limit_is_on_a_sentence(model):
    assert model.translate("one two . " * 400) == model.translate("one two .") * 400
    with pytest.raises(InputError, match="a sentence of line 2 has 1,025 tokens") as error:
        model.translate(["7", "two . " + "one " * 1025])
    assert error.value.translations == ["7", ""]


def test_a_paragraph_has_the_best_choices_of_its_sentences(model):
    sentences = ["one two .", "three .", "six four five ."]
    choices = product(*model.translate(sentences, n_best=4))
    totals = {"".join(t.text for t in each): sum(t.score for t in each) for each in choices}
    paragraph = " ".join(sentences)
    found = model.translate(paragraph, n_best=4)
    assert [each.score for each in found] == pytest.approx(sorted(totals.values())[::-1][:4])
    assert found[0].text == model.translate(paragraph)
    assert found[0].log_probability == pytest.approx(
        model.score(paragraph, found[0].text), abs=1e-4
    )
    assert model.translate("7\n\n" + paragraph, n_best=4)[3].text == "7\n\n" + found[3].text
    assert model.score(["7", ""], ["7", ""]) == [0, 0] and model.score("7", "8") < 0


def test_a_model_from_before_these_settings_takes_lines_whole():
    settings = Seq2Seq.load(Path(__file__).parent.parent / "data" / "translator-v2.xpnlp").settings
    assert not (settings.split_sentences or settings.copy_untranslatable)
