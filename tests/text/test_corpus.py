"""Files as people save them give the ids of the clean file, or an error that names the cause."""

import bz2
import gzip
import lzma
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xpnlp.errors import InputError
from xpnlp.text.corpus import read_corpus
from xpnlp.text.sources import list_files

CLEAN = "the cat sat\n猫 坐 在 垫子 上\ncafé au lait\nthe end\n"
SENTENCES = [line.split() for line in CLEAN.splitlines()]
UNSEGMENTED = "我们在北京大学学习自然语言处理。\n他们也喜欢自然语言处理，还有数学。\n"


def read(paths, tokenizer=None, encoding="utf-8", workers=2):
    return read_corpus(None, list_files(paths), tokenizer, encoding, workers, lambda _: None)


def from_python(sentences, tokenizer=None):
    return read_corpus(sentences, None, tokenizer, "utf-8", 2, lambda _: None)


def sentences_of(corpus):
    runs = np.split(corpus.ids[:], np.flatnonzero(corpus.ids[:] == 0) + 1)
    assert len(runs[-1]) == 0
    keys = list(corpus.keys)
    sentences = [[keys[id_] for id_ in run[:-1]] for run in runs[:-1]]
    counts = Counter(word for sentence in sentences for word in sentence)
    assert list(zip(corpus.keys, corpus.census.counts, strict=True))[1:] == list(counts.items())
    assert (corpus.census.sentences, corpus.census.words) == (len(sentences), counts.total())
    return sentences


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Puts block boundaries everywhere: inside characters, words and line ends."""
    monkeypatch.setattr("xpnlp.text.sources.BLOCK_BYTES", 5)
    monkeypatch.setattr("xpnlp.text.tokenizers.BLOCK_CHARACTERS", 24)
    monkeypatch.setattr("xpnlp.text.corpus._BLOCK_TOKENS", 3)


SAVED_AS = {
    "clean.txt": CLEAN.encode(),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16-le mark": ("\ufeff" + CLEAN).encode("utf-16-le"),
    "utf-16-be mark": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "marks left by cat": b"".join(line.encode("utf-8-sig") for line in CLEAN.splitlines(True)),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "tabs": CLEAN.replace(" ", "\t").encode(),
    "wide spaces": CLEAN.replace(" ", "\u3000\xa0").encode(),
    "blank lines": ("\n \n" + CLEAN.replace("\n", " \n\n\t\n")).encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "a.gz": gzip.compress(CLEAN.encode()),
    "a.bz2": bz2.compress(CLEAN.encode()),
    "a.xz": lzma.compress(CLEAN.encode()),
    "gzip without its suffix": gzip.compress(CLEAN.encode("utf-16")),
}


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("name", SAVED_AS)
def test_a_file_however_saved_reads_as_the_clean_one(tmp_path, request, name, small):
    if small:
        request.getfixturevalue("tiny_blocks")
    (tmp_path / name).write_bytes(SAVED_AS[name])
    assert sentences_of(read(tmp_path / name)) == SENTENCES


def test_a_folder_is_read_in_name_order_without_system_files(tmp_path):
    lines = CLEAN.splitlines()
    (tmp_path / "b").mkdir()
    (tmp_path / "a.txt").write_text(lines[0], encoding="utf-8")
    (tmp_path / "b" / "1.gz").write_bytes(gzip.compress("\n".join(lines[1:3]).encode()))
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    (tmp_path / "c.txt").write_text(lines[3], encoding="utf-16")
    for junk in (".DS_Store", "Thumbs.db", "__pycache__"):
        (tmp_path / junk).write_bytes(b"\0\xff")
    assert sentences_of(read(tmp_path)) == SENTENCES


WORDS = st.text("ab\x7fé猫😀", min_size=1, max_size=20)


@given(st.lists(st.lists(WORDS, max_size=9), min_size=1).filter(any), st.integers(1, 4))
def test_files_and_token_lists_agree_with_str_split(tmp_path, tiny_blocks, sentences, workers):
    path = tmp_path / "text"
    path.write_text("\n".join(map(" ".join, sentences)), encoding="utf-8")
    expected = [sentence for sentence in sentences if sentence]
    assert sentences_of(read(path, "whitespace", workers=workers)) == expected
    assert sentences_of(from_python(sentences)) == expected


def test_many_distinct_words_of_every_length(tmp_path):
    words = [f"{'x' * (n % 40)}{n}" for n in range(150_000)]
    (tmp_path / "text").write_text(" ".join(words * 2))
    assert sentences_of(read(tmp_path / "text")) == [words * 2]


def test_memory_does_not_grow_with_one_long_line(tmp_path):
    (tmp_path / "small").write_text("a b")
    read(tmp_path / "small")
    with (tmp_path / "line").open("w") as file:
        file.writelines(["ab cd " * 500_000] * 17 + ["last"])
    tracemalloc.start()
    corpus = read(tmp_path / "line", workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert corpus.census.counts.tolist() == [0, 8_500_000, 8_500_000, 1]
    assert peak < 4 * len(corpus.ids) / 2


@pytest.mark.parametrize(("encoding", "word"), [("gbk", "垫子"), ("latin-1", "café")])
def test_other_encodings_need_naming(tmp_path, tiny_blocks, encoding, word):
    path = tmp_path / "old.txt"
    path.write_bytes(f"one two\nthree\n{word} x\n".encode(encoding))
    with pytest.raises(InputError, match=r"old\.txt, line 3 \(byte 1[47]\).*--encoding"):
        read(path)
    assert sentences_of(read(path, encoding=encoding))[2] == [word, "x"]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("empty", b"", "empty"),
        ("blank", b" \r\n\n", "empty"),
        ("unmarked", "a b".encode("utf-16-le"), "line 1: a NUL.*utf-16-le"),
        ("cut.gz", gzip.compress(CLEAN.encode())[:-12], r"cut\.gz.*cut short"),
        ("cut.xz", lzma.compress(CLEAN.encode())[:-12], r"cut\.xz.*cut short"),
        ("plain.bz2", CLEAN.encode(), r"plain\.bz2.*damaged"),
        ("half a character", "猫".encode()[:2], "not valid utf-8"),
        ("one token", b"x" * 2**21, "without a break"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_names_its_fault(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def test_unknown_encodings_and_missing_files_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        read(tmp_path / "nowhere")
    for encoding in ("klingon", "base64"):
        with pytest.raises(InputError, match="unknown encoding"):
            read(__file__, encoding=encoding)


def test_unsegmented_chinese_needs_a_tokenizer_named(tmp_path):
    path = tmp_path / "zh.txt"
    path.write_text("A title in English\n" + UNSEGMENTED * 9, encoding="utf-8")
    with pytest.raises(InputError, match="--tokenizer jieba or --tokenizer chars"):
        read(path)
    assert sentences_of(read(path, "whitespace"))[1] == [UNSEGMENTED.split()[0]]
    assert sentences_of(read(path, "chars"))[1] == list(UNSEGMENTED.split()[0])
    assert {"我们", "北京大学", "学习", "。"} <= set(sentences_of(read(path, "jieba"))[1])


def test_segmented_chinese_with_a_few_long_words_goes_ahead(tmp_path):
    text = "中华人民共和国 的 首都 是 北京 ， 我们 在 那里 学习 语言 和 数学 。\n"
    (tmp_path / "zh.txt").write_text(text * 9, encoding="utf-8")
    assert sentences_of(read(tmp_path / "zh.txt")) == [text.split()] * 9


@pytest.mark.parametrize("tokenizer", ["words", "jieba", "chars"])
def test_blocks_do_not_change_what_a_tokenizer_gives(request, tokenizer):
    texts = [UNSEGMENTED.replace("\n", "") * 3, "Don't stop; it's the Dog's dinner, isn't it? " * 3]
    if tokenizer == "words":
        texts[0] = "我们，学习，语言。" * 3
        texts[1] *= 2
    whole = sentences_of(from_python(texts, tokenizer))
    request.getfixturevalue("tiny_blocks")
    assert sentences_of(from_python(texts, tokenizer)) == whole


def test_the_words_tokenizer():
    texts = ["“Don’t,” said O'Hara—'twice'... 3.5 CAFE\u0301S_ok\nहिन्दी", "A-b 'c' d'"]
    assert sentences_of(from_python(texts, "words")) == [
        ["don't", "said", "o'hara", "twice", "3", "5", "cafés", "ok"],
        ["हिन्दी"],
        ["a", "b", "c", "d"],
    ]


@pytest.mark.parametrize(
    ("sentences", "message"),
    [
        (["ab cd", "ef"], "sentence 1 is the string 'ab cd'.*split each sentence"),
        ([["a"], "b c"], "sentence 2 is the string"),
        ("corpus.txt", "corpus_file"),
        ([["a"], None], "sentence 2 is None"),
        ([[["a"]]], "strings or integers"),
        ([["a", 1.5]], "strings or integers, but one is 1.5"),
        ([[], []], "empty"),
    ],
)
def test_what_is_not_token_lists_is_refused(sentences, message):
    with pytest.raises(InputError, match=message):
        from_python(sentences)


def test_tokens_may_be_integers_or_hold_spaces_and_sentences_any_iterable():
    sentences = [np.array([7, 0]), (np.int64(7), "7"), iter(["new york", ""])]
    assert sentences_of(from_python(sentences)) == [[7, 0], [7, "7"], ["new york", ""]]
