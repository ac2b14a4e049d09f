import signal
import sys

import pytest

from tests.helpers import topic_text
from xpnlp.cli.main import main


@pytest.fixture
def xpnlp(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, beside corpus.txt. Returns its exit value and its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "corpus.txt").write_text(topic_text())

    def run(line):
        monkeypatch.setattr(sys, "argv", ["xpnlp", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return run
