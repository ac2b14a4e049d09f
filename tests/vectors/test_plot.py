from itertools import combinations

import numpy as np
import pytest

from tests.helpers import make_vectors
from xpnlp import plot_words
from xpnlp.errors import InputError

pytest.importorskip("matplotlib")


def test_labels_are_literal_and_cover_no_other(tmp_path, monkeypatch):
    from matplotlib.figure import Figure

    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, path: (figures.append(f), save(f, path)))
    words = [r"$\bad{$", "x\x1b", *(f"word{n}" for n in range(40))]
    clusters = np.eye(3)[np.arange(42) % 3] + np.random.default_rng(0).normal(size=(42, 3)) / 50
    plot_words(make_vectors([",", *words], [[1, 1, 1], *clusters]), tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    labels = figures[0].axes[0].texts
    assert [label.get_text() for label in labels] == [words[0], r"x\x1b", *words[2:]]
    boxes = [label.get_window_extent() for label in labels]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_chinese_is_drawn_with_real_glyphs_or_refused(tmp_path, monkeypatch, recwarn):
    from matplotlib import font_manager

    wv = make_vectors(["汽车", "火车"], np.eye(2))
    try:
        plot_words(wv, tmp_path / "a.png")
    except InputError:
        assert not (tmp_path / "a.png").exists()
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    with pytest.raises(InputError, match=r"no installed font has 汽.*fonts-noto-cjk"):
        plot_words(wv, tmp_path / "b.png")
