import io

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from tests.helpers import spelling_pairs
from xpnlp import LanguageModel, Seq2Seq
from xpnlp.errors import InputError
from xpnlp.text.lexicon import UNKNOWN
from xpnlp.text.sentence_piece import SentencePieces

PAIRS = spelling_pairs(60)
LINES = [side for pair in PAIRS for side in pair]
TINY = {"embedding_size": 16, "hidden_size": 16, "layers": 1, "epochs": 1}
KINDS = [
    {"model_type": "unigram", "normalization_rule_name": "nmt_nfkc_cf"},
    {"model_type": "bpe", "byte_fallback": True, "pad_id": 0, "eos_id": -1, "unk_id": 5},
    {"model_type": "bpe", "add_dummy_prefix": False, "user_defined_symbols": ["<eos>"]},
    {"model_type": "bpe", "treat_whitespace_as_suffix": True},
    {"model_type": "char", "control_symbols": ["<mask>"]},
    {"model_type": "word", "unk_piece": "[UNK]"},
]


def trained(**options):
    model = io.BytesIO()
    options |= {"vocab_size": 320, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1}
    SentencePieceTrainer.train(sentence_iterator=iter(LINES), model_writer=model, **options)
    return model.getvalue()


@pytest.mark.parametrize("options", KINDS)
def test_it_cuts_and_spells_as_sentencepiece_does(options):
    model = trained(**options)
    lexicon, processor = SentencePieces(model, "m"), SentencePieceProcessor(model_proto=model)
    for line in "one two 三", "ＯＮＥ six", "four 猫 <eos> five":
        own_ids, ids = processor.encode(line), lexicon.encode(line)
        assert [id_ == UNKNOWN for id_ in ids] == list(map(processor.is_unknown, own_ids))
        assert lexicon.end not in ids
        if UNKNOWN not in ids:
            assert lexicon.decode(ids) == processor.decode(own_ids).strip()
    tokens = lexicon.encode("one two 三")
    assert "".join(lexicon.spell([token]) for token in tokens).strip() == "one two 三"


@pytest.mark.parametrize("options", KINDS[::3])
def test_a_language_model_goes_on_from_a_prompt_with_single_spaces(tmp_path, options):
    (tmp_path / "spm").write_bytes(trained(**options))
    model = LanguageModel.train(
        ["one two three"] * 80,
        sentencepiece=tmp_path / "spm",
        **TINY | {"epochs": 25, "time_steps": 8, "dropout": 0},
    )
    for prompt in "one two", "one two ":
        assert model.generate(prompt, 9, temperature=0).split("\n")[0].rstrip() == "one two three"


@pytest.mark.parametrize(("kind", "text"), [(LanguageModel, LINES), (Seq2Seq, PAIRS)])
def test_it_is_saved_inside_the_model(tmp_path, kind, text):
    (tmp_path / "spm").write_bytes(trained(**KINDS[1]))
    model = kind.train(text, sentencepiece=tmp_path / "spm", output=tmp_path / "m", **TINY)
    (tmp_path / "spm").unlink()
    assert kind.load(tmp_path / "m").lexicon.encode("one 猫") == model.lexicon.encode("one 猫")


@pytest.mark.parametrize("content", [b"", b"<unk>\t0\n<s>\t0\n", bytes(range(256))])
def test_another_file_is_refused(tmp_path, content):
    (tmp_path / "spm").write_bytes(content)
    with pytest.raises(InputError, match="spm is not a SentencePiece model"):
        LanguageModel.train(LINES, sentencepiece=tmp_path / "spm")
