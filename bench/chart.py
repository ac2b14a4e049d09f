"""The headline chart: `python -m bench.chart bench.json chart.svg`."""

import json
import sys
from pathlib import Path
from typing import Any

from bench.table import OURS, cases_of, speed_up
from xpnlp.io.pictures import drawing

# A case, its label, and the peer that it is shown against.
HEADLINES = [
    ("train skipgram", "Train skip-gram", "gensim"),
    ("train cbow", "Train CBOW", "gensim"),
    ("train skipgram_small_subwords", "Train with subwords", "gensim"),
    ("train doc2vec_dm", "Train Doc2Vec", "gensim"),
    ("text to vocabulary and ids", "Read a corpus", "gensim"),
    ("load text vectors, 100000 x 300", "Load text vectors", "gensim"),
    ("1,000 neighbour queries, 100000 x 300", "1,000 neighbour queries", "gensim"),
    ("count, PPMI and SVD", "Count, PPMI and SVD", "scikit-learn"),
    ("train transformer, float32", "Train a Transformer", "torch"),
    ("train attention_lstm, float32", "Train an attention LSTM", "torch"),
    ("train lstm_1x100, float32", "Train an LSTM, 1 × 100", "torch"),
    ("train lstm_2x650, float32", "Train an LSTM, 2 × 650", "torch"),
    ("train distilgpt2, 4 x 256 tokens", "Train distilgpt2", "transformers"),
    ("generate distilgpt2", "Generate with distilgpt2", "transformers"),
    ("beam search", "Translate 1,000 sentences", "ctranslate2"),
    ("beam search, one sentence", "Translate one sentence", "ctranslate2"),
]
_PEERS = {"torch": "PyTorch", "ctranslate2": "CTranslate2"}
_COLOURS = {"CPU": "#2a6fb0", "GPU": "#4f9a3a"}


def draw(report: dict[str, Any], path: Path) -> None:
    """A GPU is shown against a peer on the GPU, where there is one."""
    cases, bars = cases_of(report), []
    for name, label, peer in HEADLINES:
        runs = cases.get(name, {})
        for runner, device in OURS.items():
            rival = (runner == "cupy" and runs.get(f"{peer}-gpu")) or runs.get(peer)
            if runner in runs and rival:
                text = f"{label} on the GPU" if runner == "cupy" else label
                ratio = speed_up(runs[runner], rival)
                bars.append((text, ratio, _PEERS.get(peer, peer), _COLOURS[device]))
    if not bars:
        return
    labels, ratios, peers, colours = zip(*bars, strict=True)
    machine = report["machine_info"]["xpnlp"]
    with drawing(path, "", (7.5, 0.9 + 0.27 * len(bars))) as figure:
        figure.set_layout_engine("constrained")
        axes = figure.subplots()
        notes = [f"{ratio:.1f}× {peer}" for ratio, peer in zip(ratios, peers, strict=True)]
        axes.bar_label(axes.barh(labels, ratios, color=colours), notes, padding=4)
        axes.axvline(1, color="#555", linewidth=0.8)
        axes.invert_yaxis()
        axes.set_xlim(0, 1.25 * max(ratios))
        axes.set_xlabel(
            f"Times as fast as the peer, on {machine['threads']} cores of {machine['cpu']}"
        )
        axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")), Path(sys.argv[2]))
