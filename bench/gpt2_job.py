"""Times GPT-2 in xpnlp or in transformers, in a process that holds only the one."""

import json
import pydoc_data.topics
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

TEXT = "\n".join(pydoc_data.topics.topics.values())[:100_000]  # Python's own manual.


class Ours:
    def __init__(self, job: dict[str, Any]) -> None:
        from xpnlp import LanguageModel

        self.model = LanguageModel.from_pretrained(
            job["folder"], job["runner"], job["workers"], int8=job.get("int8", False)
        )
        self.encode = self.model.lexicon.encode

    def generate(self, prompt: str, length: int) -> str:
        return self.model.generate(prompt, length, temperature=0)

    def train(self, job: dict[str, Any]) -> dict[str, float]:
        from xpnlp import ops, optim
        from xpnlp.train.batches import Batch
        from xpnlp.train.steps import Steps

        optimizer = optim.AdamW(self.model.parameters, job["lr"], weight_decay=0, clip=job["clip"])
        steps, rng = Steps(self.model.network, optimizer), np.random.default_rng(0)

        def step(ids: np.ndarray, targets: np.ndarray) -> float:
            return float(steps.learn(Batch((ids.T, targets.T), targets.size), rng, 1.0)[0])

        with ops.computing(job["workers"]):
            return time_steps(job, self.encode(TEXT), step)


class Transformers:
    def __init__(self, job: dict[str, Any]) -> None:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        torch.set_num_threads(job["workers"])
        self.device = "cuda" if job["runner"].endswith("-gpu") else "cpu"
        # xpnlp drops no attention weights. Without that, PyTorch uses its fused attention.
        model = AutoModelForCausalLM.from_pretrained(job["folder"], attn_pdrop=0.0)
        self.model = model.to(self.device)
        self.tokenizer = AutoTokenizer.from_pretrained(job["folder"])

    def generate(self, prompt: str, length: int) -> str:
        inputs = self.tokenizer(prompt, return_tensors="pt").to(self.device)
        ids = self.model.generate(**inputs, max_new_tokens=length, do_sample=False)
        assert ids.shape[1] == inputs.input_ids.shape[1] + length, "the text ended early"
        return self.tokenizer.decode(ids[0])

    def train(self, job: dict[str, Any]) -> dict[str, float]:
        import torch

        weights = list(self.model.train().parameters())
        optimizer = torch.optim.AdamW(weights, job["lr"], weight_decay=0, fused=True)

        def step(*batch: np.ndarray) -> float:
            ids, targets = (torch.tensor(x, device=self.device) for x in batch)
            logits = self.model(ids, use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, job["clip"])
            optimizer.step()
            optimizer.zero_grad()
            return loss.item()

        return time_steps(job, self.tokenizer.encode(TEXT), step)


def time_steps(job: dict[str, Any], ids: list[int], step: Callable[..., float]) -> dict[str, float]:
    """The median step, after one that warms up. `step` takes ids and targets of (batch, time)."""
    shape = 1 + job["steps"], job["batch_size"], job["time_steps"] + 1
    seconds, losses = [], []
    for batch in np.reshape(ids[: np.prod(shape)], shape):
        started = perf_counter()
        losses.append(step(batch[:, :-1], batch[:, 1:]))
        seconds.append(perf_counter() - started)
    tokens = job["batch_size"] * job["time_steps"]
    return {"seconds": np.median(seconds[1:]), "tokens": tokens, "loss": np.mean(losses)}


def time_generation(job: dict[str, Any], runner: Ours | Transformers) -> dict[str, float]:
    """One whole call, after a short one that warms up."""
    for length in 8, job["length"]:
        started = perf_counter()
        runner.generate(job["prompt"], length)
    return {"seconds": perf_counter() - started, "tokens": length}


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    runner = Transformers(job) if job["runner"].startswith("transformers") else Ours(job)
    print(json.dumps(runner.train(job) if job["task"] == "train" else time_generation(job, runner)))
