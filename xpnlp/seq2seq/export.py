"""Writing a Transformer translator as a CTranslate2 model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xpnlp.backend import HostArray
from xpnlp.errors import InputError, import_extra
from xpnlp.io.files import PathLike
from xpnlp.io.folders import export_folder
from xpnlp.nn.transformer import positional_encoding
from xpnlp.ops.normalize import EPS
from xpnlp.seq2seq.corpus import MAX_TOKENS
from xpnlp.seq2seq.settings import Settings
from xpnlp.text.lexicon import END, SPACE_MARK, UNKNOWN, Lexicon, Subwords
from xpnlp.text.sentence_piece import SentencePieces

_POSITIONS = 2 * MAX_TOKENS
_END_TOKEN = "<end of sentence>"  # CTranslate2 finds it by name, and no token of a text has this.
# Protocol buffers merge what is appended to them. This sets normalizer_spec.add_dummy_prefix, so
# that SentencePiece itself adds the space that our lexicon puts before a line.
_ADD_DUMMY_PREFIX = b"\x1a\x02\x18\x01"


def export_ctranslate2(
    path: PathLike,
    settings: Settings,
    lexicon: Lexicon,
    weights: Mapping[str, HostArray],
    overwrite: bool,
) -> None:
    """Write a folder with the model, its tokens and any SentencePiece model."""
    if settings.architecture != "transformer":
        raise InputError(
            "this translator is recurrent, and CTranslate2 runs only Transformers; train one with "
            "--preset transformer"
        )
    specs = import_extra("ctranslate2", "export").specs
    with export_folder(path, "CTranslate2", overwrite) as folder:
        pre_norm = settings.norm == "pre"
        spec = specs.TransformerSpec.from_config(settings.layers, settings.heads, pre_norm=pre_norm)
        _fill_weights(spec, weights, settings)
        _fill_tokens(spec, lexicon, folder)
        spec.validate()
        spec.optimize(quantization="float32")  # Stores the shared embedding once.
        spec.save(str(folder))


def _fill_weights(spec: Any, weights: Mapping[str, HostArray], settings: Settings) -> None:
    def fill_norm(norm: Any, name: str) -> None:
        norm.gamma, norm.beta = weights[f"{name}.gain"], weights[f"{name}.bias"]

    def fill_residual(part: Any, name: str, linears: list[Any], affines: list[str]) -> None:
        fill_norm(part.layer_norm, f"{name}.norm")
        for linear, affine in zip(linears, affines, strict=True):
            linear.weight = weights[f"{name}.inner.{affine}.weight"].T.copy()
            linear.bias = weights[f"{name}.inner.{affine}.bias"]

    embedding = weights["embedding.embedding.weight"]
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = embedding
    spec.decoder.projection.weight = embedding
    spec.decoder.projection.bias = weights["output.affine.bias"]
    spec.config.layer_norm_epsilon = EPS
    for side, stack in ("encoder", spec.encoder), ("decoder", spec.decoder):
        stack.position_encodings.encodings = positional_encoding(_POSITIONS, embedding.shape[1])
        if settings.norm == "pre":
            fill_norm(stack.layer_norm, f"{side}.norm.layers.0")
        for depth, layer in enumerate(stack.layer):
            block, own, feed = f"{side}.blocks.{depth}", layer.self_attention, layer.ffn
            fill_residual(own, f"{block}.own", own.linear, ["to_qkv", "merge"])
            if side == "decoder":
                cross = layer.attention
                fill_residual(cross, f"{block}.cross", cross.linear, ["to_q", "to_kv", "merge"])
            linears = [feed.linear_0, feed.linear_1]
            fill_residual(feed, f"{block}.feed", linears, ["layers.0", "layers.2"])


def _fill_tokens(spec: Any, lexicon: Lexicon, folder: Path) -> None:
    tokens = list(lexicon.tokens)
    if isinstance(lexicon, Subwords | SentencePieces):
        tokens = [token.replace(" ", SPACE_MARK) for token in tokens]
        model = lexicon.model
        if isinstance(lexicon, Subwords):
            model += _ADD_DUMMY_PREFIX
        (folder / "sentencepiece.model").write_bytes(model)
    tokens[END] = _END_TOKEN
    spec.register_source_vocabulary(tokens)
    spec.register_target_vocabulary(tokens)
    config = spec.config
    config.bos_token = config.eos_token = config.decoder_start_token = _END_TOKEN
    config.unk_token, config.add_source_eos = tokens[UNKNOWN], True
    config.add_attribute("xpnlp_tokenizer", lexicon.tokenizer)
