"""A tiny GPT-2 in the files that transformers writes, and its formulas in plain float64 NumPy."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

END = "<|endoftext|>"
MERGES = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("i", "n"), ("Ġ", "a"), ("Ġ", "Ġ"), ("Ċ", "Ċ")]
WORDS = 256 + len(MERGES) + 1  # Bytes, merges and END.
CONFIG = {
    "model_type": "gpt2",
    "architectures": ["GPT2LMHeadModel"],
    "vocab_size": WORDS,
    "n_positions": 32,
    "n_embd": 8,
    "n_head": 2,
    "n_layer": 2,
    "bos_token_id": WORDS - 1,
    "eos_token_id": WORDS - 1,
}


def write(folder, **changes):
    """Write the model, with these changes to its config, and return its weights."""
    config = CONFIG | changes
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer().save(str(folder / "tokenizer.json"))
    weights = random_weights(config)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return weights


def tokenizer():
    tokenizers = pytest.importorskip("tokenizers")
    tokens = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES), END]
    ids = {token: id_ for id_, token in enumerate(tokens)}
    result = tokenizers.Tokenizer(tokenizers.models.BPE(ids, MERGES))
    result.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    result.decoder = tokenizers.decoders.ByteLevel()
    result.add_special_tokens([END])
    return result


def random_weights(config):
    size, words = config["n_embd"], config["vocab_size"]
    hidden = config.get("n_inner") or 4 * size
    block = {
        "ln_1": (size,),
        "attn.c_attn": (size, 3 * size),
        "attn.c_proj": (size, size),
        "ln_2": (size,),
        "mlp.c_fc": (size, hidden),
        "mlp.c_proj": (hidden, size),
    }
    layers = {f"h.{n}.{name}": s for n in range(config["n_layer"]) for name, s in block.items()}
    shapes = {"wte.weight": (words, size), "wpe.weight": (config["n_positions"], size)}
    for name, shape in (layers | {"ln_f": (size,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    if not config.get("tie_word_embeddings", True):
        shapes["lm_head.weight"] = words, size
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.6, shape).astype(np.float32) for name, shape in shapes.items()}


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def logits(weights, ids, activation=gelu):
    """Return (time, words) for the ids of one text."""
    w = {name: weight.astype(np.float64) for name, weight in weights.items()}

    def norm(x, name):
        unit = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return unit * w[f"{name}.weight"] + w[f"{name}.bias"]

    def affine(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def attend(q, k, v):
        odds = np.tril(np.exp(q @ k.T / np.sqrt(q.shape[1])))
        return odds / odds.sum(1, keepdims=True) @ v

    x = w["wte.weight"][ids] + w["wpe.weight"][: len(ids)]
    for h in (f"h.{n}" for n in range(CONFIG["n_layer"])):
        qkv = np.hsplit(affine(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn"), 3)
        heads = map(attend, *(np.hsplit(part, CONFIG["n_head"]) for part in qkv))
        x = x + affine(np.hstack(list(heads)), f"{h}.attn.c_proj")
        hidden = activation(affine(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc"))
        x = x + affine(hidden, f"{h}.mlp.c_proj")
    return norm(x, "ln_f") @ w.get("lm_head.weight", w["wte.weight"]).T


def loss(weights, ids):
    """Return the mean loss of each id after the first."""
    scores = logits(weights, ids[:-1])
    return np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(len(scores)), ids[1:]])
