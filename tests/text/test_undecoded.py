"""A file that stays undecoded gives the ids and the errors that it gives when decoded."""

import gzip
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.text.test_corpus import CLEAN, SAVED_AS, SENTENCES, UNSEGMENTED, read, sentences_of
from xpnlp.errors import InputError
from xpnlp.ops.words import WordTable
from xpnlp.text import undecoded
from xpnlp.text.columns import TextReader
from xpnlp.text.tokenizers import get_tokenizer

# With loose accents, a letter that composing makes longer, and wide spaces.
TEXTS = st.text("ae é\u0301\u0958猫😀\n\r\x1c\xa0\u2000\u3000\ufeff", max_size=80)


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(undecoded, "_LEAST_BYTES", 0)
    monkeypatch.setattr(undecoded, "_BLOCK_BYTES", 7)


@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_however_saved_reads_as_the_clean_one(tmp_path, always, name):
    path = tmp_path / name
    path.write_bytes(SAVED_AS[name])
    assert sentences_of(read(path)) == SENTENCES
    stays = undecoded.can_stay_undecoded(str(path), TextReader("utf-8"), get_tokenizer(None))
    assert stays == ("utf-16" not in name and "without its suffix" not in name)


@given(st.lists(TEXTS, min_size=1, max_size=3), st.integers(1, 60), st.integers(1, 16))
def test_any_text_gives_the_same_ids(tmp_path, monkeypatch, texts, block_bytes, workers):
    paths = [tmp_path / str(number) for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(f"{text}a{text}".encode())
    monkeypatch.setattr(undecoded, "_BLOCK_BYTES", block_bytes)
    results = []
    for least_bytes in (sys.maxsize, 100, 0):
        monkeypatch.setattr(undecoded, "_LEAST_BYTES", least_bytes)
        results.append(sentences_of(read(paths, "whitespace", workers=workers)))
    assert results[0] == results[1] == results[2]


def test_tables_other_encodings_and_other_tokenizers_are_decoded(tmp_path, always):
    (tmp_path / "a.csv").write_text("id,text\n1,The cat sat\n")
    (tmp_path / "b").write_text("Café, é", encoding="utf-8")
    assert sentences_of(read(tmp_path / "a.csv")) == [["The", "cat", "sat"]]
    assert sentences_of(read(tmp_path / "b", "words")) == [["café", "é"]]
    assert sentences_of(read(tmp_path / "b", encoding="latin-1")) == [["CafÃ©,", "Ã©"]]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (b"caf\xe9 a", r"line 400001 \(byte \d+\): not valid utf-8"),
        ("猫".encode()[:2], "line 400001 .* not valid utf-8"),
        (b"a\0b", "line 400001: a NUL"),
        (b"x" * 2**20 + b" a", "without a break"),
        (UNSEGMENTED.encode() * 50_000, "no spaces between its words"),
    ],
    ids=range(5),
)
def test_a_late_fault_is_named(tmp_path, fault, message):
    (tmp_path / "text").write_bytes(CLEAN.encode() * 100_000 + fault)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "text")


def test_a_long_word_within_the_limit_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(undecoded, "_LEAST_BYTES", 0)
    words = ["a", "猫" * 800_000, "b"]
    (tmp_path / "text.gz").write_bytes(gzip.compress(" ".join(words).encode()))
    assert sentences_of(read(tmp_path / "text.gz", "whitespace")) == [words]


def test_ids_do_not_depend_on_threads_that_scan_while_the_table_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(undecoded, "_LEAST_BYTES", 0)
    monkeypatch.setattr(undecoded, "_BLOCK_BYTES", 10_000)
    numbers = np.random.default_rng(0).zipf(1.1, 100_000).tolist()
    words = [f"{'é' * (n % 7)}{n}" for n in numbers]
    (tmp_path / "text").write_text(" ".join(words), encoding="utf-8")
    assert sentences_of(read(tmp_path / "text", workers=16)) == [words]


def test_a_scan_takes_words_that_are_still_being_added_for_new():
    table = WordTable(lambda *_: None)
    table.complete(table.scan(b"old unfinished"))
    table.size -= 1
    assert table.scan(b"old unfinished").ids.tolist() == [1, ~4]
