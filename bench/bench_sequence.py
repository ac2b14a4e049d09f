"""Language models and translators against PyTorch, from the same weights and on the same text."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pytest

import xpnlp
from bench import sequence_inputs
from bench.case import Case, run_process
from tests import simgpu
from xpnlp.kernels.cpu.simd import FEATURES
from xpnlp.lm.reading import read_ids
from xpnlp.lm.scoring import static_batches
from xpnlp.textmodel import fitting

RUNNERS = ["numpy", "cupy", "torch", "torch-gpu"]
HAS_BFLOAT16 = "+avx512bf16" in FEATURES or "+bf16" in FEATURES
PUBLISHED = {"embedding_size": 128, "hidden_size": 256, "layers": 4, "heads": 4, "dropout": 0.3}
PUBLISHED |= {"tokenizer": "whitespace", "batch_tokens": 4096, "lr": 0.005, "warmup": 100}
_TEXT, _PAIRS = (
    ("LanguageModel", sequence_inputs.write_text),
    ("Seq2Seq", sequence_inputs.write_captions),
)
_GPT = {"preset": "transformer", "tokenizer": "whitespace", "embedding_size": 256, "dropout": 0.1}
_LARGE = {"layers": 6, "embedding_size": 384, "batch_size": 64, "time_steps": 256}
_LONG_TEXT = "LanguageModel", partial(sequence_inputs.write_text, lines=40_000)
# The class and its text, the peer, the steps to time, and the settings.
MODELS: dict[str, tuple[tuple[str, Any], str, int, dict[str, Any]]] = {
    "lstm_1x100": (_TEXT, "LanguageModel", 55, {"preset": "book"}),
    "lstm_2x650": (_TEXT, "LanguageModel", 15, {"preset": "book-better"}),
    "gru_1x100": (_TEXT, "LanguageModel", 55, {"preset": "book", "cell": "gru", "lr": 5}),
    "rnn_1x100": (_TEXT, "LanguageModel", 55, {"preset": "book", "cell": "rnn", "lr": 1}),
    "transformer_lm": (_TEXT, "TransformerLM", 10, _GPT | {"batch_size": 16}),
    "transformer_6x384": (_LONG_TEXT, "TransformerLM", 20, _GPT | _LARGE),
    "attention_lstm": (
        ("Seq2Seq", sequence_inputs.write_dates),
        "AttentionLSTM",
        40,
        {"preset": "book-attention"},
    ),
    "transformer": (_PAIRS, "Transformer", 10, PUBLISHED),
}
COMPILED = "lstm_1x100", "lstm_2x650", "transformer_lm", "transformer_6x384", "transformer"


class Setup:
    """A model as `train` would start it, its batches, and the jobs that time it."""

    def __init__(self, name: str, precision: str, workers: int, folder: Path) -> None:
        (self.kind, write), self.peer, self.steps, options = MODELS[name]
        self.text, self.folder, self.workers = write(folder / "text"), folder, workers
        valid = ["w1 w2"] if self.kind == "LanguageModel" else [("w1", "w1")]
        self.options = options | {"precision": precision, "workers": workers, "valid": valid}
        self.options |= {"validate_every": self.steps, "schedule": "constant"}
        with patch.object(fitting, "fit", lambda model, _, task, **__: (model, task.batches)):
            train = getattr(xpnlp, self.kind).train
            self.model, self.batches = train(self.text, **self.options, backend="numpy")

    def training_batches(self) -> list[Any]:
        """A translator's are sorted by length as far as can be, so that PyTorch pads little."""
        self.model.network.pads = True
        batches = self.batches(np.random.default_rng([1, 0, 0]))
        inputs = [batches[number].inputs for number in range(2 * self.steps)]
        if self.kind == "LanguageModel":
            return inputs
        flips = self.model.settings.reverse
        return [((s.flipped() if flips else s).padded(-1).T, t.padded(-1).T) for s, t in inputs]

    def run(self, case: Case, runner: str, task: str, batches: list[Any], **more: Any) -> None:
        job = {"task": task, "workers": self.workers, "text": str(self.text), **more}
        if runner.startswith("torch"):
            arrays = {
                f"{n}{k}": x for k, b in enumerate(batches) for n, x in zip("xy", b, strict=True)
            }
            np.savez(self.folder / "arrays.npz", **arrays, **self.model.parameters.by_name())
            job |= {"arrays": str(self.folder / "arrays.npz"), "batches": len(batches)}
            job |= {"model": self.peer, "words": len(self.model.lexicon)}
            job |= {"settings": asdict(self.model.settings), "compile": "compile" in runner}
            job["tf32"] = "tf32" in runner
            module, job["device"] = "bench.torch_job", "cuda" if runner.endswith("gpu") else "cpu"
        else:
            self.model.save(self.folder / "model")
            job |= {"saved": str(self.folder / "model"), "kind": self.kind, "backend": runner}
            module, job["options"] = "bench.sequence_job", self.options | {"backend": runner}
            if runner == "cupy":  # Whole epochs, so that each shape has its graph by the third.
                job["options"] |= {"validate_every": None, "epochs": 3}
                job["validations"] = 3
        runs = []
        case.time(lambda: runs.append(run_process(["-m", module, json.dumps(job)])), rounds=1)
        case.facts.update(runs[0][0], peak_mb=runs[0][1])
        if self.peer != "AttentionLSTM":  # Whose sources are much longer than its targets.
            case.facts["flops"] = (
                (6 if task == "train" else 2) * self.products() * runs[0][0]["tokens"]
            )

    def products(self) -> int:
        """The weights that each token is multiplied by."""
        params, is_tied = (
            self.model.parameters.params,
            self.model.settings.tied or self.kind == "Seq2Seq",
        )
        lookup = 0 if is_tied else len(self.model.lexicon) * self.model.settings.embedding_size
        return sum(p.data.size for p in params.values() if p.data.ndim == 2) - lookup


@pytest.mark.parametrize(
    "runner", [*RUNNERS, "torch.tf32-gpu", "torch.compile", "torch.compile-gpu"]
)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", MODELS)
def test_step(
    case: Case, workers: int, tmp_path: Path, name: str, precision: str, runner: str
) -> None:
    is_exact, on_gpu = precision == "float32", runner == "cupy" or runner.endswith("gpu")
    if "tf32" in runner and is_exact:
        pytest.skip("TF32 belongs with the lower precision")
    if name == "transformer_6x384" and not on_gpu:
        pytest.skip("this model is too large for a CPU")
    if not (is_exact or on_gpu or HAS_BFLOAT16):
        pytest.skip("this processor has no bfloat16")
    if "compile" in runner and not (name in COMPILED and (is_exact or on_gpu)):
        pytest.skip("compiling takes minutes, so only some cases have it")
    case.start(f"train {name}, {precision}", runner)
    setup = Setup(name, precision, workers, tmp_path)
    setup.run(case, runner, "train", setup.training_batches())


@pytest.mark.parametrize("name", MODELS)
def test_host_share(case: Case, workers: int, tmp_path: Path, name: str) -> None:
    """No GPU can take a step in less time than the host takes to ask for it."""
    if problem := simgpu.unavailable():
        pytest.skip(problem)
    case.start(f"host's share of a GPU step, {name}", "simulator")
    setup = Setup(name, "bfloat16", workers, tmp_path)
    options = setup.options | {"backend": "cupy", "validate_every": None, "epochs": 1000}
    job = {"task": "host_share", "kind": setup.kind, "text": str(setup.text), "options": options}
    command = ["-m", "bench.sequence_job", json.dumps(job)]
    case.time(lambda: case.facts.update(run_process(command)[0]), rounds=1)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("task", ["score", "generate"])
@pytest.mark.parametrize("name", ["lstm_1x100", "lstm_2x650", "transformer_lm"])
def test_use(case: Case, workers: int, tmp_path: Path, name: str, task: str, runner: str) -> None:
    case.start(f"{task} {name}", runner)
    setup = Setup(name, "float32", workers, tmp_path)
    network, lexicon = setup.model.network, setup.model.lexicon
    ids = read_ids(lexicon, setup.text, "utf-8", None)
    batches = [batch.inputs for batch in static_batches(network, lexicon, ids)]
    setup.run(case, runner, task, batches, length=1000)
