from itertools import count, islice

import numpy as np
import pytest

from tests import tiny_gpt2
from xpnlp.errors import InputError
from xpnlp.lm import line_scores

_rng = np.random.default_rng(0)
LINES = ["".join(_rng.choice(list("abcde"), size)) for size in (6, 0, 7, 40, 5, 37, 8, 40, 1, 0)]


def test_a_line_scores_the_same_in_any_batch_and_as_evaluate_does(untrained):
    scores = untrained.score(LINES)
    assert scores == pytest.approx(list(map(untrained.score, LINES)), 1e-5)
    for line, score in zip(LINES, scores, strict=True):
        if line:
            assert score == pytest.approx(-untrained.evaluate([line]).loss * (len(line) + 1), 1e-5)
    pairs = untrained.score(LINES, per_token=True)
    assert ["".join(token for token, _ in each) for each in pairs] == [x + "<eos>" for x in LINES]
    assert [sum(log_p for _, log_p in each) for each in pairs] == pytest.approx(scores)


def test_a_file_has_a_score_for_each_line_and_a_table_for_each_row(untrained, tmp_path):
    (tmp_path / "text").write_bytes("\r\n".join([*LINES, ""]).encode("utf-16"))
    assert untrained.score(tmp_path / "text") == untrained.score(LINES)
    (tmp_path / "rows.csv").write_text('id,text\n1,"ab\ncd"\n2,\n3,e\n')
    scores = untrained.score(tmp_path / "rows.csv", column="text")
    assert scores == untrained.score(["ab cd", "", "e"])
    with pytest.raises(InputError, match="pass Path"):
        untrained.score(str(tmp_path / "text"))
    with pytest.warns(UserWarning, match="1 of the 3 tokens of the lines"):
        untrained.score(["az"])


def test_lines_are_read_only_a_block_ahead(untrained, monkeypatch):
    monkeypatch.setattr(line_scores, "_BLOCK_TOKENS", 20)
    numbers = count()
    assert len(list(islice(untrained.iter_scores("ab" for _ in numbers), 12))) == 12
    assert next(numbers) == 15


def test_gpt2_counts_each_token_after_an_end_of_text(gpt2_and_weights):
    (model, weights), lines = gpt2_and_weights, ["the cat ", "  in a\n\nhat", "猫"]
    texts = [model.lexicon.encode(tiny_gpt2.END + line) for line in lines]
    expected = [-tiny_gpt2.loss(weights, ids) * (len(ids) - 1) for ids in texts]
    assert model.score([*lines, ""]) == pytest.approx([*expected, 0], 1e-5)
    ids = model.lexicon.encode(tiny_gpt2.END + "\n".join(lines) + "\n")
    result = model.evaluate(lines)
    assert (result.tokens, result.unknown_share) == (len(ids) - 1, 0)
    assert result.loss == pytest.approx(tiny_gpt2.loss(weights, ids), 1e-5)
