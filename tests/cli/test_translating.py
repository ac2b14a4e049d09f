import json
from pathlib import Path

import pytest

TRANSLATOR = Path(__file__).parent.parent / "data" / "translator-transformer-v1.xpnlp"


def test_n_best_lists_and_scores_agree(xpnlp):
    Path("s").write_text("two five one\n\n12\n")
    command = f"seq2seq translate {TRANSLATOR} s --n-best 2 --copy-untranslatable"
    rows = [row.split("\t") for row in xpnlp(command)[1].splitlines()]
    lists = json.loads(xpnlp(f"{command} --json")[1])
    assert [row[0] for row in rows] == ["1", "1", "2", "3"]
    assert [row[3] for row in rows] == [each["text"] for best in lists for each in best]
    assert (rows[0][3], rows[3][3]) == ("二 五 一", "12")
    Path("pairs").write_text(f"two five one\t{rows[1][3]}\n", encoding="utf-8")
    [result] = json.loads(xpnlp(f"seq2seq score {TRANSLATOR} pairs --json --per-token")[1])
    assert result["log_probability"] == pytest.approx(lists[0][1]["log_probability"], abs=1e-4)
    assert result["tokens"][-1][0] == "<eos>"


def test_an_export_spares_other_files(xpnlp):
    assert not xpnlp(f"seq2seq export {TRANSLATOR} out")[0] and Path("out/model.bin").exists()
    assert "holds other files" in xpnlp(f"seq2seq export {TRANSLATOR} .")[0]
