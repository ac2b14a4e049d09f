import io
import sys

import ctranslate2
import numpy as np
import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from tests.helpers import spelling_pairs
from xpnlp import Seq2Seq
from xpnlp.errors import InputError, MissingExtraError

PAIRS = [*spelling_pairs(150), ("<eos> one", "一")]
LINES = [source for source, _ in PAIRS[-20:]] + ["two emü"]
TINY = {"embedding_size": 32, "hidden_size": 16, "layers": 2, "heads": 2, "batch_tokens": 200}


@pytest.mark.filterwarnings("ignore:.*(are unknown|did not end)")
@pytest.mark.parametrize(
    "options", [{}, {"norm": "post", "tokenizer": "whitespace"}, {"sentencepiece": "own.model"}]
)
def test_ctranslate2_gives_the_same_text_and_scores(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "sentencepiece" in options:
        own, text = io.BytesIO(), map(" ".join, PAIRS)
        sizes = {"vocab_size": 50, "hard_vocab_limit": False, "minloglevel": 2}
        SentencePieceTrainer.train(sentence_iterator=text, model_writer=own, **sizes)
        (tmp_path / "own.model").write_bytes(own.getvalue())
    model = Seq2Seq.train(PAIRS, **TINY, **options, lr=0.01, epochs=8, dropout=0, backend="numpy")
    model.export("out")
    split, join = str.split, " ".join
    if "tokenizer" not in options:
        pieces = SentencePieceProcessor("out/sentencepiece.model")
        split, join = pieces.encode_as_pieces, pieces.decode
    peer, sources = ctranslate2.Translator("out", intra_threads=1), list(map(split, LINES))
    model.settings.length_ratio = 0  # Both stop after ten tokens.
    ours = model.translate(LINES, beam=1)
    theirs = peer.translate_batch(sources, beam_size=1, max_decoding_length=10)
    assert [join(result.hypotheses[0]) for result in theirs] == ours
    scores = [sum(r.log_probs) for r in peer.score_batch(sources, list(map(split, ours)))]
    np.testing.assert_allclose(scores, model.score(LINES, ours), atol=1e-3)


def test_what_cannot_be_exported_is_refused_and_nothing_is_written(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="runs only Transformers"):
        Seq2Seq.train(PAIRS, preset="lstm", hidden_size=4, epochs=1).export(tmp_path / "out")
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(MissingExtraError, match=r"\.\[export\]"):
        Seq2Seq.train(PAIRS, **TINY, epochs=1).export(tmp_path / "out")
    assert not list(tmp_path.iterdir())
