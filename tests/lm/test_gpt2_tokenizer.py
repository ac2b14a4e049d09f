import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny_gpt2
from tests.tiny_gpt2 import END, WORDS
from xpnlp.errors import InputError
from xpnlp.lm import gpt2

tokenizers = pytest.importorskip("tokenizers")


@pytest.fixture(scope="module")
def lexicon(tmp_path_factory):
    """From vocab.json and merges.txt, with spare rows and a stale id in its config."""
    folder = tmp_path_factory.mktemp("tiny")
    tiny_gpt2.write(folder, vocab_size=WORDS + 8, eos_token_id=5, bos_token_id=5)
    (folder / "tokenizer.json").unlink()
    tiny_gpt2.tokenizer().model.save(str(folder))
    (folder / "added_tokens.json").write_text(json.dumps({"<b>": WORDS + 1, "<a>": WORDS}))
    return gpt2.read(folder).lexicon


@given(st.lists(st.text() | st.sampled_from([END, " the", "\r\n", "  ", "\n\n"])).map("".join))
def test_any_text_comes_back_as_it_was(lexicon, text):
    ids = lexicon.encode(text)
    assert ids == tiny_gpt2.tokenizer().encode(text).ids
    assert lexicon.decode(ids) == text


def test_the_names_of_special_and_added_tokens_stand_for_them(lexicon):
    assert lexicon.encode(f"<a>{END}<b>") == [WORDS, lexicon.end, WORDS + 1]
    assert lexicon.tokens[WORDS - 2 : WORDS + 3] == ["\n\n", END, "<a>", "<b>", ""]
    assert len(lexicon) == WORDS + 8


def test_half_a_surrogate_pair_is_refused(lexicon):
    with pytest.raises(InputError, match="udc80"):
        lexicon.encode("a\udc80")


def test_what_training_left_in_a_tokenizer_cuts_and_pads_no_text(tmp_path):
    tiny_gpt2.write(tmp_path, eos_token_id=[WORDS - 1])
    tokenizer = tiny_gpt2.tokenizer()
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=9)
    tokenizer.model.dropout = 1.0
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert gpt2.read(tmp_path).lexicon.encode(" the the the") == [258] * 3


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ("normalizer", tokenizers.normalizers.Lowercase()),
        ("pre_tokenizer", tokenizers.pre_tokenizers.Whitespace()),
        ("post_processor", tokenizers.processors.TemplateProcessing("a $A", None, [("a", 1)])),
    ],
)
def test_a_tokenizer_that_changes_its_text_is_refused(tmp_path, part, value):
    tiny_gpt2.write(tmp_path)
    tokenizer = tiny_gpt2.tokenizer()
    setattr(tokenizer, part, value)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(InputError, match=part):
        gpt2.read(tmp_path)
