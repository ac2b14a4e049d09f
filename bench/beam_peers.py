"""Beam search with a trained Transformer's weights, in PyTorch and in CTranslate2."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias
from unittest.mock import patch

from xpnlp import Seq2Seq

Translate: TypeAlias = Callable[[list[str]], list[str]]


def in_torch(model: Seq2Seq, device: str) -> Translate:
    """PyTorch does all the arithmetic, with cached keys and values. The batching and the choice of
    hypotheses are xpnlp's, so both do the same work."""
    import torch
    from torch.nn.functional import linear, scaled_dot_product_attention

    from bench.torch_models import Transformer, load

    torch.set_num_threads(model.workers)
    peer = Transformer(len(model.lexicon), asdict(model.settings))
    load(peer, model.parameters.by_name())
    peer.to(device).eval()
    size = model.settings.embedding_size

    def split(x: Any) -> Any:
        return x.unflatten(-1, (-1, size // peer.heads)).transpose(1, 2)

    def merged(attention: Any, x: Any) -> Any:
        return attention.out_proj(x.transpose(1, 2).reshape(-1, 1, size))

    class Decoder:
        def start(self, sources: Any, *_: Any) -> Any:
            ids = torch.tensor(sources.padded(-1).T, dtype=torch.int64, device=device)
            memory = peer.encode(ids)
            crosses = [layer.multihead_attn for layer in peer.decoder.layers]
            pairs = [
                linear(memory, a.in_proj_weight[size:], a.in_proj_bias[size:]) for a in crosses
            ]
            return (ids >= 0)[:, None, None], [split(x).contiguous() for x in pairs], None

        def step(self, ids: Any, state: Any) -> Any:
            is_real, remembered, pasts = state
            position, longer = pasts[0].shape[2] if pasts else 0, []
            x = peer.embed(torch.tensor(ids[:, None], dtype=torch.int64, device=device), position)
            for depth, layer in enumerate(peer.decoder.layers):
                own, cross = layer.self_attn, layer.multihead_attn
                qkv = split(linear(layer.norm1(x), own.in_proj_weight, own.in_proj_bias))
                q, kv = qkv[:, : peer.heads], qkv[:, peer.heads :]
                longer.append(torch.cat([pasts[depth], kv], dim=2) if pasts else kv)
                x = x + merged(own, scaled_dot_product_attention(q, *longer[-1].chunk(2, 1)))
                q = linear(layer.norm2(x), cross.in_proj_weight[:size], cross.in_proj_bias[:size])
                q = split(q.view(len(is_real), -1, size))  # A sentence's hypotheses share its keys.
                x = x + merged(
                    cross, scaled_dot_product_attention(q, *remembered[depth].chunk(2, 1), is_real)
                )
                x = x + layer.linear2(layer.linear1(layer.norm3(x)).relu())
            return peer.output(peer.decoder.norm(x))[:, 0], (is_real, remembered, longer)

        def select(self, state: Any, parents: Any) -> Any:
            (is_real, remembered, pasts), rows = state, torch.tensor(parents, device=device)
            if len(rows) < len(is_real):
                kept = rows[:, 0] // (len(pasts[0]) // len(is_real))
                is_real, remembered = is_real[kept], [x[kept] for x in remembered]
            return is_real, remembered, [x.index_select(0, rows.flatten()) for x in pasts]

    def top_scores(scores: Any, count: int) -> list[Any]:
        return [x.cpu().numpy() for x in scores.log_softmax(-1).topk(count)]

    stand_in = copy(model)
    stand_in.network = Decoder()
    stand_in._predictor = lambda: nullcontext(SimpleNamespace(graphs=None, running=nullcontext))

    def translate(lines: list[str]) -> list[str]:
        with patch("xpnlp.textmodel.beam.top_scores", top_scores), torch.inference_mode():
            return stand_in.translate(lines)

    return translate


def in_ctranslate2(model: Seq2Seq, folder: Path, compute_type: str = "float32") -> Translate:
    """The exported model, with xpnlp's own tokenizer."""
    import ctranslate2

    model.export(folder)
    # One single-threaded worker for each core is its fastest way through many sentences.
    translator = ctranslate2.Translator(
        str(folder), compute_type=compute_type, inter_threads=model.workers, intra_threads=1
    )
    tokens = json.loads((folder / "shared_vocabulary.json").read_text("utf-8"))
    id_of, beam = {token: id_ for id_, token in enumerate(tokens)}, model.settings.beam

    def translate(lines: list[str]) -> list[str]:
        sources = [[tokens[id_] for id_ in model.lexicon.encode(line)] for line in lines]
        results = translator.translate_batch(sources, max_batch_size=32, beam_size=beam)
        return [model.lexicon.decode([id_of[t] for t in r.hypotheses[0]]) for r in results]

    return translate
