"""GPT-2 as transformers keeps it, read into our settings and weights, and written from them."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from xpnlp.backend import HostArray, get_namespace, to_host
from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.io.files import PathLike
from xpnlp.io.folders import export_folder
from xpnlp.io.storage import check_finite
from xpnlp.io.stored_tensors import StoredTensor, stored_tensors
from xpnlp.lm.gpt2_tokenizer import read_tokenizer, write_tokenizer
from xpnlp.lm.hub import CONFIG, ModelFiles
from xpnlp.lm.settings import Settings
from xpnlp.lm.transformer import TransformerModel
from xpnlp.nn.layer import blank_weights
from xpnlp.ops.normalize import EPS
from xpnlp.text import byte_pairs
from xpnlp.text.byte_pairs import BytePairs
from xpnlp.textmodel.model import TextModel
from xpnlp.textmodel.recipe import MAX_VOCAB

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_PREFIX, _EMBEDDING, _HEAD = "transformer.", "wte.weight", "lm_head.weight"

# The settings of every GPT-2.
_LAYOUT = {
    "architecture": "transformer",
    "tokenizer": byte_pairs.NAME,
    "positions": "learned",
    "norm": "pre",
    "output_bias": False,
}
# The settings that config.json gives: their names there, and their values if it is silent.
_CONFIGURED = {
    "layers": ("n_layer", 12),
    "embedding_size": ("n_embd", 768),
    "hidden_size": ("n_inner", None),
    "heads": ("n_head", 12),
    "context": ("n_positions", 1024),
    "tied": ("tie_word_embeddings", True),
    "dropout": ("resid_pdrop", 0.1),
}
_ALIASES = {
    "hidden_size": "n_embd",
    "max_position_embeddings": "n_positions",
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
}
# All the other options that change a model's scores, with the values that our layers compute.
_SUPPORTED: dict[str, list[Any]] = {
    "architectures": [["GPT2LMHeadModel"], ["GPT2Model"], ["GPT2DoubleHeadsModel"], None],
    "auto_map": [None],
    "quantization_config": [None],
    "activation_function": ["gelu_new", "gelu_pytorch_tanh", "gelu_fast", "relu"],
    "layer_norm_epsilon": [EPS],
    "scale_attn_weights": [True],
    "scale_attn_by_inverse_layer_idx": [False],
    "add_cross_attention": [False],
    "is_causal": [True],
    "pruned_heads": [{}, None],
}

# A block's layers, by their name and ours. Both keep a matrix as (inputs, outputs).
_BLOCK_NORMS = {"ln_1": "own.norm", "ln_2": "feed.norm"}
_BLOCK_AFFINES = {
    "attn.c_attn": "own.inner.to_qkv",
    "attn.c_proj": "own.inner.merge",
    "mlp.c_fc": "feed.inner.layers.0",
    "mlp.c_proj": "feed.inner.layers.2",
}
# What would be part of the model, unlike the heads for other tasks and the saved causal masks.
_MODEL_TENSOR = re.compile(r"lm_head\.|h\.\d+\.(?!attn\.(masked_)?bias$)")


class Pretrained(NamedTuple):
    """What a language model is made from. Each weight is read when it is looked up."""

    settings: Settings
    lexicon: BytePairs
    weights: Mapping[str, HostArray]


def read(source: PathLike) -> Pretrained:
    """Return the GPT-2 in a folder, or of a name on the hub. Its weights are fetched last."""
    files = ModelFiles(source)
    config = files.read_json(CONFIG)
    if (kind := config.get("model_type")) != "gpt2":
        raise InputError(
            f"{files.name} is a model of the type {kind!r:.60}, and xpnlp loads only 'gpt2', such "
            "as openai-community/gpt2; use transformers"
        )
    files.check_options(CONFIG, config, _SUPPORTED)
    try:
        settings = _settings_of(config)
        size = checked_number("vocab_size", config.get("vocab_size", 50257), int, 1, MAX_VOCAB)
        shapes = _shapes(settings, size)
    except InputError as error:
        raise InputError(f"{files.name}: its {CONFIG} cannot be used: {error}") from None
    lexicon = read_tokenizer(files, size, config.get("eos_token_id"), config.get("bos_token_id"))
    return Pretrained(settings, lexicon, _Weights(files, settings, shapes))


def _settings_of(config: dict[str, Any]) -> Settings:
    config = config | {name: config[alias] for alias, name in _ALIASES.items() if alias in config}
    given: dict[str, Any] = {}
    for ours, (theirs, default) in _CONFIGURED.items():
        given[ours] = config.get(theirs, default)
        if given[ours] is None and ours != "hidden_size":
            raise InputError(f"{theirs} is null")
    checked = Settings.of(given)  # Before any arithmetic on them.
    others = {
        "hidden_size": given["hidden_size"] or 4 * checked.embedding_size,
        "activation": "relu" if config.get("activation_function") == "relu" else "gelu",
        "batch_size": 4,
        "time_steps": min(given["context"], 256),
    }
    return Settings.of(_LAYOUT, given, others)


def our_names(settings: Settings) -> dict[str, str]:
    """Return our name for each of the weights that transformers has."""
    names = {_EMBEDDING: "embedding.embedding.weight", "wpe.weight": "embedding.positions.weight"}
    norms = {"ln_f": "blocks.norm.layers.0"}
    affines: dict[str, str] = {}
    for depth in range(settings.layers):
        theirs, ours = f"h.{depth}.", f"blocks.blocks.{depth}."
        norms |= {theirs + a: ours + b for a, b in _BLOCK_NORMS.items()}
        affines |= {theirs + a: ours + b for a, b in _BLOCK_AFFINES.items()}
    names |= {f"{theirs}.weight": f"{ours}.gain" for theirs, ours in norms.items()}
    names |= {f"{theirs}.weight": f"{ours}.weight" for theirs, ours in affines.items()}
    names |= {f"{theirs}.bias": f"{ours}.bias" for theirs, ours in (norms | affines).items()}
    if not settings.tied:
        names[_HEAD] = "output.affine.weight"
    return names


def _oriented(their_name: str, weight: HostArray) -> HostArray:
    """Turn their weight into ours, or ours into theirs. Only the head is (outputs, inputs)."""
    return weight.T if their_name == _HEAD else weight


def _shapes(settings: Settings, size: int) -> dict[str, tuple[int, ...]]:
    """The shape that each of their weights must have."""
    with blank_weights():
        network = TransformerModel(get_namespace("numpy"), size, settings, np.random.default_rng())
    params, names = network.named_params(), our_names(settings)
    return {theirs: _oriented(theirs, params[ours].data).shape for theirs, ours in names.items()}


class _Weights(Mapping[str, HostArray]):
    """A model's weights by our names, so that only one at a time is in memory."""

    def __init__(
        self, files: ModelFiles, settings: Settings, shapes: dict[str, tuple[int, ...]]
    ) -> None:
        self._their_names = {ours: theirs for theirs, ours in our_names(settings).items()}
        self._tensors = tensors = {
            name.removeprefix(_PREFIX): tensor
            for path in _weight_files(files)
            for name, tensor in stored_tensors(path).items()
        }
        if settings.tied:
            _merge_head(files, tensors)
        for name in sorted({*shapes, *filter(_MODEL_TENSOR.match, tensors)}):
            found = tensors[name].shape if name in tensors else "missing"
            if found != shapes.get(name):
                raise InputError(
                    f"{files.name}: the weight {name} is {found}, where its {CONFIG} calls for "
                    f"{shapes.get(name, 'none')}; get the model again"
                )

    def __getitem__(self, name: str) -> HostArray:
        theirs = self._their_names[name]
        return _oriented(theirs, self._tensors[theirs].read())

    def __iter__(self) -> Iterator[str]:
        return iter(self._their_names)

    def __len__(self) -> int:
        return len(self._their_names)


def _weight_files(files: ModelFiles) -> list[Path]:
    if path := files.find(_WEIGHTS):
        return [path]
    if not files.find(_INDEX):
        raise InputError(
            f"{files.name} has no {_WEIGHTS}, and xpnlp never runs a pickle such as "
            "pytorch_model.bin; if you trust it, load it with transformers and write a new folder "
            "with save_pretrained, which uses safetensors"
        )
    shards = files.read_json(_INDEX).get("weight_map")
    if not isinstance(shards, dict) or any(Path(str(x)).name != x for x in shards.values()):
        raise files.damaged(_INDEX, "its weight_map does not name files beside it")
    return [files.require(name) for name in sorted(set(shards.values()))]


def _merge_head(files: ModelFiles, tensors: dict[str, StoredTensor]) -> None:
    """Keep a tied matrix as the embedding. A file may have it under either name, or both."""
    if head := tensors.pop(_HEAD, None):
        embedding = tensors.setdefault(_EMBEDDING, head)
        if embedding is not head and not np.array_equal(embedding.read(), head.read()):
            raise InputError(
                f"{files.name}: {_HEAD} differs from {_EMBEDDING}, though they are tied; set "
                f"tie_word_embeddings to false in its {CONFIG}"
            )


def write(model: TextModel, path: PathLike, overwrite: bool = False) -> None:
    """Write a folder that transformers loads, or refuse a model that is not of GPT-2's layout."""
    settings, lexicon = model.settings, model.lexicon
    for name, wanted in _LAYOUT.items():
        if (found := getattr(settings, name)) != wanted:
            raise InputError(
                f"only a GPT-2 can be exported, whose {name} is {wanted!r}, and this model's is "
                f"{found!r}; start from LanguageModel.from_pretrained, or share the saved file"
            )
    assert isinstance(lexicon, BytePairs), "the tokenizer's name says so"
    with export_folder(path, "transformers", overwrite) as folder:
        params, tensors = model.network.named_params(), {}
        for theirs, ours in our_names(settings).items():
            weight = np.ascontiguousarray(_oriented(theirs, to_host(params[ours].data)))
            check_finite(path, weight, ours)
            tensors[theirs if theirs == _HEAD else _PREFIX + theirs] = weight
        try:
            save_file(tensors, folder / _WEIGHTS, {"format": "pt"})
        except SafetensorError as error:
            raise InputError(f"cannot write {path}: {error}") from error
        (folder / CONFIG).write_text(json.dumps(_config_of(settings, lexicon), indent=2), "utf-8")
        write_tokenizer(folder, lexicon, settings.context)


def _config_of(settings: Settings, lexicon: BytePairs) -> dict[str, Any]:
    return {
        "model_type": "gpt2",
        "architectures": ["GPT2LMHeadModel"],
        "vocab_size": len(lexicon),
        **{theirs: getattr(settings, ours) for ours, (theirs, _) in _CONFIGURED.items()},
        "embd_pdrop": settings.dropout,
        "attn_pdrop": settings.dropout,
        "activation_function": "relu" if settings.activation == "relu" else "gelu_new",
        "layer_norm_epsilon": EPS,
        "bos_token_id": lexicon.end,
        "eos_token_id": lexicon.end,
    }
