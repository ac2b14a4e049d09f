import runpy
import sys
from pathlib import Path

from tests.helpers import topic_text

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_ppmi_svd_ptb(tmp_path, monkeypatch, capsys):
    text = topic_text().replace("a0", "car").replace("a1", "toyota").replace("b0", "you")
    (tmp_path / "ptb.txt").write_text(text.replace("c0", "year"))
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path / "ptb.txt")])
    runpy.run_path(EXAMPLES / "ppmi_svd_ptb.py")
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == ["you", "year", "car", "toyota"]
