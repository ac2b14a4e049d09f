import inspect
import tracemalloc
from dataclasses import fields
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from xpnlp import LanguageModel, Seq2Seq
from xpnlp.cli import train_lm, train_seq2seq
from xpnlp.errors import InputError
from xpnlp.io import storage

DATA = Path(__file__).parent.parent / "data"


@pytest.mark.parametrize(
    ("kind", "command"), [(LanguageModel, train_lm.train), (Seq2Seq, train_seq2seq.train)]
)
def test_every_setting_and_option_is_a_typed_keyword_of_train(kind, command):
    hints = get_type_hints(kind.train)
    keywords = get_args(hints["options"])[0].__annotations__.keys() | hints.keys()
    assert {field.name for field in fields(kind.SETTINGS)} <= keywords
    assert inspect.signature(command).parameters.keys() - {"context", "json", "start"} <= keywords


@pytest.mark.parametrize(
    "alter",
    [
        lambda settings, _: settings["model"].update(hidden_size=8192),
        lambda settings, _: settings["model"].update(layers=2, cell="gru"),
        lambda settings, _: settings.pop("model"),
        lambda settings, _: settings.pop("history"),
        lambda _, tensors: tensors.pop("key_bytes"),
        lambda _, tensors: tensors.pop(max(tensors)),
    ],
)
def test_a_file_whose_parts_do_not_fit_is_refused_before_allocating(tmp_path, alter):
    kind, settings, tensors = storage.load(DATA / "lm-lstm-v1.xpnlp", ["language model"])
    alter(settings, tensors)
    storage.save(tmp_path / "model", storage.Saved(kind, settings, tensors))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="is damaged"):
            LanguageModel.load(tmp_path / "model")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_several_prompts_give_a_list():
    model = LanguageModel.load(DATA / "lm-lstm-v1.xpnlp")
    alone = [model.generate(prompt, 3, temperature=0) for prompt in ("A dog", "The")]
    assert model.generate(["A dog", "The"], 3, temperature=0) == alone


def test_an_option_that_a_call_would_ignore_is_refused():
    model = Seq2Seq.load(DATA / "translator-transformer-v1.xpnlp")
    with pytest.raises(TypeError, match="layers"):
        model.attention("one", layers=9)


def test_the_error_for_a_long_line_holds_the_other_translations():
    model = Seq2Seq.load(DATA / "translator-lstm-v1.xpnlp")
    with pytest.raises(InputError, match="line 1 has") as error:
        model.translate(["one " * 1025, "four"])
    assert error.value.translations == ["", "四"]


def test_parameters_stay_current_after_a_part_of_the_network_has_taken_its_own():
    options = {"embedding_size": 4, "hidden_size": 4, "epochs": 1, "tokenizer": "whitespace"}
    model = LanguageModel.train(["a b c d e f"] * 5, **options)
    model.network.embedding.parameters()
    model.parameters.data[:] = 0
    assert not model.network.embedding.weight.data.any()
