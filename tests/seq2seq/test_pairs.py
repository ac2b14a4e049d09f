import csv
import io

import numpy as np
import pytest

from xpnlp.errors import InputError
from xpnlp.seq2seq.corpus import prepare
from xpnlp.seq2seq.pairs import read_pairs


@pytest.fixture
def read(tmp_path):
    def read(source, target=None):
        paths = [tmp_path / "source", tmp_path / "target" if target is not None else None]
        for path, text in zip(paths, (source, target), strict=True):
            if path:
                path.write_bytes(text.encode())
        return list(read_pairs(*paths, "utf-8"))

    return read


@pytest.mark.parametrize("inside", ["\u2028", "\x85", "\r", "\t", "\x0c"])
def test_only_lf_ends_a_line_of_an_lf_file(read, inside):
    assert read(f"a{inside}b\nc\n", "x\r\ny") == [("a b", "x"), ("c", "y")]


def test_different_line_counts_are_refused_with_both(read):
    with pytest.raises(InputError, match=r"source has 3 lines and .*target has 2"):
        read("a\nb\nc\n", "x\ny\n")
    assert read("a\n\n\n", "x") == [("a", "x")]


def test_columns_of_a_table():
    sides = np.array(["a", "b"]), np.array(["x", "y"])
    assert list(read_pairs(*sides, "utf-8")) == [("a", "x"), ("b", "y")]


def test_a_tsv_file_like_tatoebas(read):
    text = "\ufeffHi.\t嗨。\tCC-BY\r\nRun.\t跑。\tCC-BY\r\n\r\n"
    assert read(text) == [("Hi.", "嗨。"), ("Run.", "跑。")]
    with pytest.raises(InputError, match="line 2: there is no tab"):
        read("a\tb\nc d\n")


@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
def test_a_spreadsheets_quotes_are_removed(read, quoting):
    pairs, text = [('He said "go".', "a, b"), ('"Go."', "c"), ("d\te", "f")], io.StringIO()
    csv.writer(text, "excel-tab", quoting=quoting).writerows(pairs)
    assert read(text.getvalue()) == [*pairs[:2], ("d e", "f")]


@pytest.mark.parametrize("other", ['He said "go".', '"Why?" "Because."', '"Open', '"Go."'])
def test_a_corpus_keeps_its_quotes(read, other):
    assert read(f'"Hi, Tom."\tx\n{other}\ty\n') == [('"Hi, Tom."', "x"), (other, "y")]


def test_blank_and_long_sides_are_dropped_and_counted():
    pairs = [("a", "x"), ("b", ""), ("", "y"), ("", ""), ("c " * 1025, "z"), ("d", "w")]
    with pytest.warns(UserWarning) as caught:
        lexicon, training, _ = prepare(pairs, [("a", "x")], "whitespace", None)
    assert [str(warning.message) for warning in caught] == [
        "left out 2 training pairs with one side blank",
        "left out 1 training pairs with a side of over 1,024 tokens",
    ]
    assert [[lexicon.decode(ids) for ids in side.as_lists()] for side in training] == [
        ["a", "d"],
        ["x", "w"],
    ]


def test_a_repeated_source_is_never_on_both_sides_of_the_split():
    pairs = [
        (f"{form} {n}", f"x{k}") for n in range(200) for k, form in enumerate(["go", "Go", "go"])
    ]
    lexicon, *parts = prepare(pairs, None, "whitespace", None)
    training, held_out = (
        [lexicon.decode(ids).lower() for ids in p.sources.as_lists()] for p in parts
    )
    assert (len(training), len(held_out)) == (570, 30) and not set(training) & set(held_out)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [(["ab", "cd"], "pair 1 is 'ab'"), ([("a", "")], "no pair"), ([("a", "b")] * 5, "two or more")],
)
def test_mistakes_are_named(pairs, message):
    with pytest.raises(InputError, match=message):
        prepare(read_pairs(pairs, None, "utf-8"), None, "chars", None)
