import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests import tiny_gpt2
from tests.tiny_gpt2 import END, WORDS
from xpnlp import LanguageModel
from xpnlp.backend import to_host
from xpnlp.errors import InputError
from xpnlp.lm import gpt2
from xpnlp.lm.settings import Settings
from xpnlp.text.lexicon import SPECIALS, Lexicon

IDS = [WORDS - 1, 258, 7, 100, 7, 259, 0]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "tiny"


def logits_of(model):
    (features, _), _ = model.network.features(np.array(IDS)[:, None])
    return to_host(model.network.output.affine(features))[:, 0]


def assert_loads_as(folder, weights, **options):
    found = logits_of(LanguageModel.from_pretrained(folder))
    np.testing.assert_allclose(found, tiny_gpt2.logits(weights, IDS, **options), atol=1e-4)


def test_logits_gradients_and_greedy_text_are_those_of_plain_numpy(folder, backend):
    weights = tiny_gpt2.write(folder)
    model = LanguageModel.from_pretrained(folder, backend=backend)
    np.testing.assert_allclose(logits_of(model), tiny_gpt2.logits(weights, IDS), atol=1e-4)

    column = np.array(IDS)[:, None]
    (loss, _), cache = model.network.forward(column[:-1], column[1:])
    model.network.backward((1.0, None), cache)
    assert float(loss) == pytest.approx(tiny_gpt2.loss(weights, IDS), abs=1e-4)
    gradients, rng = model.parameters.by_name(model.parameters.grad), np.random.default_rng(0)
    for theirs, ours in gpt2.our_names(model.settings).items():
        step = rng.normal(0, 1e-6, weights[theirs].shape)
        moved = tiny_gpt2.loss(weights | {theirs: weights[theirs] + step}, IDS)
        rise = moved - tiny_gpt2.loss(weights, IDS)
        assert np.sum(gradients[ours] * step) == pytest.approx(rise, rel=1e-3, abs=1e-10), theirs

    ids = model.lexicon.encode("in the")
    for _ in range(4):
        ids.append(int(tiny_gpt2.logits(weights, ids)[-1].argmax()))
    assert model.generate("in the", 4, temperature=0) == tiny_gpt2.tokenizer().decode(ids)


@pytest.mark.parametrize(
    "config",
    [{"tie_word_embeddings": False}, {"n_inner": 12}, {"vocab_size": 272}, {"n_positions": 7}],
)
def test_a_config_is_honoured_and_survives_an_export(folder, tmp_path, config):
    weights = tiny_gpt2.write(folder, **config)
    model = LanguageModel.from_pretrained(folder)
    model.export(tmp_path / "out")
    assert_loads_as(tmp_path / "out", weights)
    assert gpt2.read(tmp_path / "out").settings == model.settings
    written = load_file(tmp_path / "out/model.safetensors")
    np.testing.assert_equal(
        {n.removeprefix("transformer."): w for n, w in written.items()}, weights
    )


def test_relu_and_another_name_for_a_size_are_honoured(folder):
    weights = tiny_gpt2.write(folder, activation_function="relu", n_head=4, num_attention_heads=2)
    assert_loads_as(folder, weights, activation=lambda x: np.maximum(x, 0))


def test_float16_shards_load_with_masks_and_a_second_name_for_the_embedding(folder):
    weights = {name: w.astype(np.float16) for name, w in tiny_gpt2.write(folder).items()}
    (folder / "model.safetensors").unlink()
    shards = {
        "a.safetensors": {f"transformer.{name}": w for name, w in weights.items()},
        "b.safetensors": {"lm_head.weight": weights["wte.weight"], "h.0.attn.bias": np.tri(3) > 0},
    }
    for name, tensors in shards.items():
        save_file(tensors, folder / name)
    index = {"weight_map": {tensor: name for name in shards for tensor in shards[name]}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    assert_loads_as(folder, weights)

    (folder / "b.safetensors").unlink()
    with pytest.raises(InputError, match=r"has no b\.safetensors"):
        gpt2.read(folder)


def test_bfloat16_loads_with_a_tied_matrix_under_the_name_of_the_head(folder):
    weights, path = tiny_gpt2.write(folder), folder / "model.safetensors"
    bits = {name: w.view(np.uint32) for name, w in weights.items()}
    halves = {n.replace("wte", "lm_head"): (b >> 16).astype(np.uint16) for n, b in bits.items()}
    save_file(halves, path)
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = content[8:start].replace(b'"U16"', b'"BF16"')
    path.write_bytes(len(header).to_bytes(8, "little") + header + content[start:])
    assert_loads_as(folder, {name: (b & 0xFFFF0000).view(np.float32) for name, b in bits.items()})


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("model_type", "llama", "of the type 'llama'"),
        ("architectures", ["GPT2ForTokenClassification"], "GPT2ForTokenClassification"),
        ("activation_function", "gelu", 'activation_function is "gelu"'),
        ("layer_norm_epsilon", 1e-6, "layer_norm_epsilon is 1e-06"),
        ("scale_attn_weights", False, "scale_attn_weights is false"),
        ("scale_attn_by_inverse_layer_idx", True, "inverse_layer_idx is true"),
        ("add_cross_attention", True, "add_cross_attention is true"),
        ("n_head", 3, "3 heads cannot share"),
        ("n_head", None, "n_head is null"),
        ("n_layer", 1, r"h\.1\.attn\.c_attn\.bias is \(24,\), .* calls for none"),
        ("n_layer", 3, r"h\.2\.attn\.c_attn\.bias is missing"),
        ("n_embd", 4000, r"is \(24,\), .* calls for \(12000,\)"),
        ("vocab_size", 100, "tokenizer has 264 tokens"),
        ("tie_word_embeddings", False, r"lm_head\.weight is missing"),
        ("eos_token_id", [WORDS - 1, 5], "eos_token_id is"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(folder, option, value, message):
    tiny_gpt2.write(folder)
    (folder / "config.json").write_text(json.dumps(tiny_gpt2.CONFIG | {option: value}))
    with pytest.raises(InputError, match=message):
        gpt2.read(folder)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", None, "never runs a pickle .* save_pretrained"),
        ("model.safetensors", "version git-lfs", "cut short or damaged .*git lfs pull"),
        ("config.json", None, r"has no config\.json"),
        ("config.json", "{", r"config\.json is damaged"),
        ("tokenizer.json", None, "has neither"),
        ("tokenizer.json", "{}", r"tokenizer\.json is damaged"),
        ("tokenizer_config.json", '{"add_prefix_space": true}', "add_prefix_space is true"),
        ("tokenizer_config.json", '{"tokenizer_class": "BertTokenizer"}', "BertTokenizer"),
    ],
)
def test_a_file_that_is_missing_or_unusable_is_named(folder, name, content, message):
    tiny_gpt2.write(folder)
    (folder / name).unlink(missing_ok=True)
    if content:
        (folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        gpt2.read(folder)


@pytest.mark.parametrize(
    ("name", "dtype", "message"),
    [("lm_head.weight", np.float32, "though they are tied"), ("wte.weight", np.int8, "type I8")],
)
def test_weights_that_would_be_misread_are_refused(folder, name, dtype, message):
    weights = tiny_gpt2.write(folder)
    save_file(weights | {name: np.ones((WORDS, 8), dtype)}, folder / "model.safetensors")
    with pytest.raises(InputError, match=message):
        LanguageModel.from_pretrained(folder)


def test_loading_draws_no_weights_and_the_native_file_holds_all(folder, tmp_path, monkeypatch):
    tiny_gpt2.write(folder)

    class NoDraws(np.random.Generator):
        standard_normal = None

    monkeypatch.setattr(np.random, "default_rng", lambda *_: NoDraws(np.random.PCG64()))
    model = LanguageModel.from_pretrained(folder)
    model.save(tmp_path / "my.lm")
    folder.rename(tmp_path / "gone")
    loaded, text = LanguageModel.load(tmp_path / "my.lm"), f"  the 猫\n\n{END}"
    np.testing.assert_array_equal(logits_of(loaded), logits_of(model))
    assert loaded.lexicon.encode(text) == tiny_gpt2.tokenizer().encode(text).ids
    assert (loaded.settings, loaded.lexicon.end) == (model.settings, WORDS - 1)


@pytest.mark.parametrize(
    ("architecture", "reason"), [("recurrent", "architecture"), ("transformer", "tokenizer")]
)
def test_another_layout_is_not_exported(folder, architecture, reason):
    settings = Settings(architecture, embedding_size=4, hidden_size=4, tokenizer="chars")
    with pytest.raises(InputError, match=f"only a GPT-2 can be exported, whose {reason}"):
        LanguageModel(settings, Lexicon("chars", SPECIALS)).export(folder)
    assert not folder.exists()
