import json
import re
from pathlib import Path

import numpy as np
import pytest

from xpnlp import LanguageModel, Seq2Seq

SMALL = "--embedding-size 8 --hidden-size 16 --dropout 0 --epochs 2 --precision float32 --json"
SGD = "--tokenizer whitespace --optimizer sgd --lr 0.5"
# No batch divides evenly among 2 or 3 ranks, and the translator's last has one pair.
COMMANDS = {
    LanguageModel: f"lm train text.txt --preset book --batch-size 7 --time-steps 50 {SMALL} {SGD}",
    Seq2Seq: f"seq2seq train pairs.tsv --layers 1 --heads 2 --batch-size 19 {SMALL} {SGD}",
}


@pytest.mark.parametrize("kind", COMMANDS, ids=lambda kind: kind.__name__)
def test_several_ranks_match_one_with_the_same_batch(jobs, tmp_path, kind):
    reports, weights = [], []
    for ranks in (1, 2, 3):
        output, errors = jobs.finish(jobs.command(ranks, f"{COMMANDS[kind]} -o {ranks}.model"))
        assert errors.count("to validate") == 1  # Rank 0 alone speaks.
        reports.append([[r["loss"], r["valid_loss"]] for r in json.loads(output)["history"]])
        weights.append(kind.load(tmp_path / f"{ranks}.model").parameters.data)
    assert reports[0][1][0] < reports[0][0][0]
    for ranks in (1, 2):
        np.testing.assert_allclose(reports[ranks], reports[0], rtol=1e-4)
        np.testing.assert_allclose(weights[ranks], weights[0], atol=1e-3)
    assert {path.suffix for path in tmp_path.iterdir()} == {".model", ".txt", ".tsv"}


FINE_TUNING = """
import sys, numpy as np, xpnlp

start = xpnlp.LanguageModel.load(sys.argv[1])
options = {"dropout": 0, "weight_drop": 0, "word_dropout": 0, "precision": "float32", "epochs": 1}
options |= {"optimizer": "sgd", "lr": 0.5}
lines = start.generate("", 2000, seed=0).splitlines()
alone = start.fine_tune(lines, lines, batch_size=6, **options)
shared = start.fine_tune(lines, lines, batch_size=2, accumulate=3, distributed=True, **options)
np.testing.assert_allclose(shared.parameters.data, alone.parameters.data, atol=1e-4)
assert abs(shared.history[-1]["loss"] - alone.history[-1]["loss"]) < 1e-4
"""


def test_fine_tuning_with_accumulation_matches_one_rank(jobs):
    jobs.finish(
        jobs.program(2, FINE_TUNING, str(Path(__file__).parents[1] / "data/lm-lstm-v1.xpnlp"))
    )


OWN_MODEL = """
import sys, numpy as np, pytest, xpnlp
from xpnlp import nn, optim
from xpnlp.train import Trainer, WithLoss, minibatches

backend = sys.argv[1]
rank = xpnlp.join_ranks(backend)
xp, x = xpnlp.get_namespace(backend), np.random.default_rng(0).normal(size=(41, 2))
labels = (x[:, 0] > x[:, 1]).astype(int)
weights = []
for distributed, seed in (False, 0), (True, rank):  # Rank 0's first weights are the ones used.
    model = WithLoss(nn.Affine(xp, 2, 2, seed), nn.SoftmaxWithLoss(xp))
    trainer = Trainer(model, optim.SGD(model.parameters(), 0.5), epochs=3, distributed=distributed)
    history = trainer.fit(*[minibatches(x, labels, size=10)] * 2)
    weights.append([*trainer.parameters.data.tolist(), history[-1]["valid_loss"]])
assert weights[1] == pytest.approx(weights[0], abs=1e-5) and weights[0][-1] < 0.4
"""


@pytest.mark.parametrize("backend", ["numpy", "cupy"])
def test_a_model_of_ones_own_on_the_cpu_and_through_nccl(jobs, backend, request):
    if backend == "cupy":
        request.getfixturevalue("simulator")  # It has a GPU for each rank.
    jobs.finish(jobs.program(3, OWN_MODEL, backend))


def test_the_manuals_python_runs_on_two_ranks(jobs, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "distributed.md").read_text(encoding="utf-8")
    (tmp_path / "my.txt").write_text((tmp_path / "text.txt").read_text()[:6000])
    code = "".join(re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL))
    assert jobs.finish(jobs.program(2, code))[0] == "20 words\n"
    assert {"my.vec", "my.lm"} <= {path.name for path in tmp_path.iterdir()}
