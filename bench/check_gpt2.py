"""`python -m bench.check_gpt2 [MODEL...]` compares GPT-2 in xpnlp with transformers'.

It needs torch and transformers, and fails unless the ids, logits, gradients and greedy texts
agree, and transformers writes the same text from an export of the model after a training step.
"""

import sys
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.gpt2_job import TEXT
from xpnlp import LanguageModel, ops, optim, testing
from xpnlp.backend import to_host
from xpnlp.lm import gpt2

MODELS = "distilbert/distilgpt2", "openai-community/gpt2"
AWKWARD = "  naïve café\t猫坐在垫子上。🙂\r\n\n\n it's 3.14 <|endoftext|> <unk> <eos>  "
PROMPTS = "The history of the printing press begins with", "def add(a, b):\n    return"
LENGTH, BATCH_SHAPE, TOLERANCE = 32, (2, 64), 1e-3


class Results(NamedTuple):
    logits: torch.Tensor  # Of a whole context.
    gradients: dict[str, torch.Tensor]  # Of one batch, by transformers' names.


def check(name: str) -> None:
    ours = LanguageModel.from_pretrained(name)
    tokenizer, theirs = load(name)
    ids = ours.lexicon.encode(AWKWARD + TEXT)
    assert ids == tokenizer.encode(AWKWARD + TEXT, verbose=False), "the ids differ"
    check_greedy(name, ours, tokenizer, theirs)

    # In float32, rounding shifts all the logits of a few positions by more than the tolerance, in
    # transformers too. That changes no probability, and float64 shows that it is only rounding.
    context, batch = ids[: ours.settings.context], np.resize(ids, BATCH_SHAPE)
    found = our_results(ours, context, batch)
    single = their_results(theirs, context, batch)
    exact = their_results(theirs.double(), context, batch)
    compare(f"{name}, xpnlp against transformers", found, single)
    compare(f"{name}, transformers against its float64", single, exact)
    assert compare(f"{name}, xpnlp against that float64", found, exact) < TOLERANCE
    with testing._in_float64(ours.network):
        gap = greatest(our_logits(ours, context[:128]) - exact.logits[:128])
    print(f"{name}, both in float64: logits {gap:.1e}")
    assert gap < 1e-6

    optim.SGD(ours.parameters, lr=0.01, clip=1.0).step()  # So that the export is of a new model.
    with TemporaryDirectory() as folder:
        ours.export(folder)
        tokenizer, theirs = load(folder)
        assert ids == tokenizer.encode(AWKWARD + TEXT, verbose=False), "the export's ids differ"
        check_greedy(f"{name}, trained and exported", ours, tokenizer, theirs)


def load(source: str) -> tuple[Any, Any]:
    model, report = AutoModelForCausalLM.from_pretrained(source, output_loading_info=True)
    assert not report["missing_keys"], report
    return AutoTokenizer.from_pretrained(source), model


@torch.inference_mode()
def check_greedy(title: str, ours: LanguageModel, tokenizer: Any, theirs: Any) -> None:
    gap = 0.0
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        ids = theirs.generate(**inputs, max_new_tokens=LENGTH, do_sample=False)
        wanted = tokenizer.decode(ids[0], skip_special_tokens=True)
        found = ours.generate(prompt, LENGTH, temperature=0)
        assert found == wanted, f"xpnlp wrote {found!r}, and transformers {wanted!r}"
        gap = max(gap, greatest(our_logits(ours, ids[0].tolist()) - theirs(ids).logits[0]))
    print(f"{title}: greedy texts are identical, and their logits differ by {gap:.1e}")


def our_logits(model: LanguageModel, ids: list[int]) -> torch.Tensor:
    (features, _), _ = model.network.features(np.array(ids)[:, None])
    return torch.tensor(to_host(model.network.output.affine(features))[:, 0])


def our_results(model: LanguageModel, context: list[int], batch: np.ndarray) -> Results:
    _, cache = model.network.forward(batch.T[:-1], batch.T[1:])
    model.network.backward((1.0, None), cache)
    params, names = model.network.named_params(), gpt2.our_names(model.settings)
    gradients = {theirs: torch.tensor(to_host(params[ours].grad)) for theirs, ours in names.items()}
    return Results(our_logits(model, context), gradients)


def their_results(model: Any, context: list[int], batch: np.ndarray) -> Results:
    model.zero_grad()
    ids = torch.tensor(batch)
    scores = model(ids[:, :-1]).logits  # Its own loss would round these to float32.
    torch.nn.functional.cross_entropy(scores.flatten(0, 1), ids[:, 1:].flatten()).backward()
    gradients = {name: x.grad.clone() for name, x in model.transformer.named_parameters()}
    with torch.inference_mode():
        return Results(model(torch.tensor([context])).logits[0], gradients)


def compare(title: str, found: Results, wanted: Results) -> float:
    """Print the greatest differences, and return that of the log-probabilities or gradients."""
    gaps = (found.logits - wanted.logits).abs().amax(1)
    logits = f"{gaps.max():.1e} ({(gaps >= TOLERANCE).sum()} of {len(gaps)} positions over)"
    log_p = greatest(found.logits.double().log_softmax(1) - wanted.logits.double().log_softmax(1))
    gradients = max(
        float((found.gradients[name] - x).norm() / x.norm()) for name, x in wanted.gradients.items()
    )
    print(f"{title}: logits {logits}, log-probabilities {log_p:.1e}, gradients {gradients:.1e}")
    return max(log_p, gradients)


def greatest(differences: torch.Tensor) -> float:
    return float(differences.abs().max())


if __name__ == "__main__":
    with ops.computing():
        for name in sys.argv[1:] or MODELS:
            check(name)
