import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import topic_text
from xpnlp import LanguageModel
from xpnlp.io import storage
from xpnlp.lm import reading
from xpnlp.lm.reading import encode_prompt, read_ids
from xpnlp.lm.spelling import Speller
from xpnlp.text.lexicon import learn_lexicon

CODE = "def f(x):\n    if x:  # 猫\n\t\treturn 1\n\n\n\u3000诗\n"
TINY = {"embedding_size": 4, "hidden_size": 4, "epochs": 1}


def learn(text, tokenizer):
    return learn_lexicon(text.splitlines(keepends=True) * 3, 99, tokenizer, None, True)


def written(lexicon, ids, prompt=""):
    return prompt + "".join(map(Speller(lexicon, prompt, None).add, map(int, ids)))


@pytest.mark.parametrize("tokenizer", ["auto", "subwords", "words", "chars", "jieba"])
def test_spacing_comes_back(tokenizer):
    lexicon = learn(CODE, tokenizer)
    ids = read_ids(lexicon, [CODE], "utf-8", None).tolist()
    assert written(lexicon, ids) == CODE
    for prompt in "def ", "def f(x):\n", "def f(x):\n    ", CODE[: CODE.index("\u3000")]:
        _, *read = encode_prompt(lexicon, prompt)
        assert read == ids[: len(read)] and written(lexicon, ids[len(read) :], prompt) == CODE


@pytest.mark.parametrize("tokenizer", ["subwords", "words"])
def test_an_indentation_is_one_token_and_leaves_the_word_as_it_is(tokenizer):
    lexicon = learn("go on\n    go\n        go\n" + "        x\n" * 9, tokenizer)
    for margin in " " * 4, " " * 8:
        _, indentation = encode_prompt(lexicon, margin)
        assert lexicon.encode(margin + "go") == [indentation, *lexicon.encode("go")]


def test_a_shared_margin_is_no_layout_and_whitespace_keeps_blank_lines():
    text = "".join(f" {line} \n\n" for line in topic_text().splitlines())
    lexicon = learn(text, "auto")
    assert lexicon.tokenizer == "whitespace"
    assert (
        written(lexicon, read_ids(lexicon, [" a0  a1", "", "b0"], "utf-8", None)) == "a0 a1\n\nb0\n"
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: text.rstrip().encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_ids(gpt2_and_weights, tmp_path, save):
    (tmp_path / "text").write_bytes(save(CODE))
    for lexicon in learn(CODE, "subwords"), gpt2_and_weights[0].lexicon:
        clean = read_ids(lexicon, CODE.splitlines(keepends=True), "utf-8", None).tolist()
        assert read_ids(lexicon, tmp_path / "text", "utf-8", None).tolist() == clean
        assert written(lexicon, clean) == CODE


@given(st.lists(st.text("the a", max_size=6), min_size=1))
def test_gpt2_reads_blocks_as_it_would_the_whole(gpt2_and_weights, lines):
    lexicon = gpt2_and_weights[0].lexicon
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "_BLOCK_CHARACTERS", 5)
        ids = read_ids(lexicon, lines, "utf-8", None).tolist()
    assert ids == lexicon.encode("\n".join(lines) + "\n")


def test_gpt2_has_its_end_token_between_files(gpt2_and_weights, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    lexicon = gpt2_and_weights[0].lexicon
    assert (
        lexicon.spell(read_ids(lexicon, tmp_path, "utf-8", None).tolist()) == "a\n<|endoftext|>b\n"
    )


@pytest.mark.parametrize(
    ("options", "keeps"),
    [({}, True), ({"keep_spacing": False}, False), ({"preset": "book"}, False)],
)
def test_a_saved_model_reads_as_it_was_trained(tmp_path, options, keeps):
    LanguageModel.train([CODE] * 9, output=tmp_path / "model", **TINY, **options)
    model = LanguageModel.load(tmp_path / "model")
    assert (model.score("    if x:") != model.score("if x:")) == keeps


def test_a_run_from_before_the_setting_resumes_without_spacing(tmp_path):
    text, options = [CODE] * 9, {"output": tmp_path / "model", **TINY, "epochs": 3}
    LanguageModel.train(text, keep_spacing=False, max_minutes=1e-6, **options)
    kind, settings, tensors = storage.load(tmp_path / "model.checkpoint", ["checkpoint"])
    del settings["identity"]["keep_spacing"]
    storage.save(tmp_path / "model.checkpoint", storage.Saved(kind, settings, tensors))
    model = LanguageModel.train(text, resume=True, **options)
    assert model.is_finished and not model.settings.keep_spacing
    finished = (tmp_path / "model").read_bytes()
    LanguageModel.train(text, resume=True, **options)
    assert (tmp_path / "model").read_bytes() == finished
