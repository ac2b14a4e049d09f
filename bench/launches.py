"""Counts what one training step asks of a GPU, on the stand-in for CuPy. It needs no GPU.

    python -m bench.launches

The models have their real depth and number of time steps, which set the counts, but are narrow.
"""

import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any
from unittest.mock import patch

from xpnlp import LanguageModel, Seq2Seq
from xpnlp.train import Trainer

LINES = [" ".join(f"w{(line * word) % 30}" for word in range(12)) for line in range(40)]
NARROW = {"embedding_size": 8, "hidden_size": 8, "tokenizer": "whitespace", "batch_size": 2}
MODELS: dict[str, tuple[Any, dict[str, Any]]] = {
    "LSTM 1 x 35 steps": (LanguageModel, {"preset": "book"}),
    "LSTM 2 x 35 steps": (LanguageModel, {"preset": "book-better"}),
    "Attention LSTM, 13 steps": (Seq2Seq, {"preset": "book-attention"}),
    "Transformer, 4 + 4 layers": (Seq2Seq, {"layers": 4, "heads": 2}),
}


class _Counted(Exception):
    pass


def count_step(kind: Any, options: dict[str, Any]) -> Any:
    """Of the second step, since the first also fills tables that stay on the device."""
    from tests.fake_gpu import stand_in

    step = Trainer._step

    def counting(trainer: Trainer, batch: Any) -> None:
        stand_in.counts = stand_in.Counts()
        step(trainer, batch)
        if trainer.at.step == 2:
            raise _Counted

    text = LINES if kind is LanguageModel else list(zip(LINES, LINES, strict=True))
    with patch.object(Trainer, "_step", counting), suppress(_Counted):
        kind.train(text, backend="cupy", **NARROW | options)
    return replace(stand_in.counts)


def main() -> None:
    from tests.fake_gpu import stand_in

    sys.modules.update(stand_in.modules())
    print("| Step | Our kernels | CuPy's operations | Uploads | Waits |\n" + "| --- " * 5 + "|")
    for name, model in MODELS.items():
        c = count_step(*model)
        print(f"| {name} | {c.launches} | {c.operations} | {c.uploads} | {c.syncs} |")


if __name__ == "__main__":
    main()
