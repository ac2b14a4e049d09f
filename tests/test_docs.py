import re
from pathlib import Path

import pytest

from tests import tiny_gpt2
from tests.helpers import spelling_pairs, topic_text

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_python_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch, tiny_wordnet):
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for name in ("my.txt", "more.txt"):
        (tmp_path / name).write_text(topic_text() + "king queen man woman\n" * 9)
    for name, side in zip(("my.en", "my.zh"), zip(*spelling_pairs(40), strict=True), strict=True):
        (tmp_path / name).write_text("\n".join(side), encoding="utf-8")
    for name in ("distilbert/distilgpt2", "openai-community/gpt2"):
        if name in text:  # A folder of that name comes before the hub.
            tiny_gpt2.write(tmp_path / name, n_positions=256)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL):
        if "distributed=True" not in code:  # tests/distributed runs that under mpiexec.
            exec(code, names)
    for link in re.findall(r"\]\(([\w/.-]+)[#)]", text):
        assert (page.parent / link).exists(), link
