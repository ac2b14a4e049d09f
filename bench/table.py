"""The suite's one table, from pytest-benchmark's JSON."""

from collections import defaultdict
from statistics import mean
from typing import Any, TypeAlias

from bench.quality import equal_quality

Facts: TypeAlias = dict[str, Any]

_COLUMNS = "Case", "CPU", "GPU", "Peer", "Ratio", "Quality", "Peak memory"
_NOT_RUN = "not run"


def render(report: dict[str, Any]) -> str:
    cases: dict[str, dict[str, Facts]] = defaultdict(dict)
    for result in report["benchmarks"]:
        facts = {"seconds": result["stats"]["median"], **result["extra_info"]}
        cases[facts["case"]][facts["runner"]] = facts
    machine = report["machine_info"]["xpnlp"]
    every = [facts for runs in cases.values() for facts in runs.values()]
    corpora = {f"{f['corpus']}, {f['workers']} threads" for f in every if "corpus" in f}
    rows = [_COLUMNS, ["---"] * len(_COLUMNS), *(_row(*case) for case in cases.items())]
    lines = [
        f"CPU: {machine['cpu']}, {machine['threads']} cores. GPU: {machine['gpu'] or 'none'}.",
        *(f"Corpus: {corpus}." for corpus in corpora),
        "",
        *(f"| {' | '.join(row)} |" for row in rows),
    ]
    return "\n".join(lines) + "\n"


def _row(name: str, runs: dict[str, Facts]) -> list[str]:
    ours = {"CPU": runs.get("numpy"), "GPU": runs.get("cupy")}
    peers = {runner: facts for runner, facts in runs.items() if runner not in ("numpy", "cupy")}
    present = {label: facts for label, facts in ours.items() if facts}
    # Each side is held to the fastest peer on its own kind of device, if there is one.
    rivals = {label: _fastest(peers, label == "GPU") or _fastest(peers, False) for label in present}

    ratios = [
        f"{label} {_cost(rival) / _cost(present[label]):.1f}x"
        for label, rival in rivals.items()
        if rival
    ]
    scores = []
    for label, facts in (present | peers).items():
        if facts.get("quality"):
            rival = rivals.get(label)
            equal = rival and equal_quality(facts["quality"], rival["quality"])
            verdict = "" if not rival else " (equal)" if equal else " (LOWER)"
            scores.append(f"{label} {mean(facts['quality'].values()):.3f}{verdict}")
        elif "loss" in facts:
            scores.append(f"{label} loss {facts['loss']:.3f}")
    memory = [
        f"{k} {f['peak_mb']:.0f} MB" for k, f in (present | peers).items() if f.get("peak_mb")
    ]
    return [
        name,
        *(_speed(facts) if facts else _NOT_RUN for facts in ours.values()),
        "; ".join(f"{runner} {_speed(facts)}" for runner, facts in peers.items()) or _NOT_RUN,
        *(", ".join(parts) for parts in (ratios, scores, memory)),
    ]


def _fastest(peers: dict[str, Facts], on_gpu: bool) -> Facts | None:
    matching = [facts for runner, facts in peers.items() if runner.endswith("-gpu") == on_gpu]
    return min(matching, key=_cost, default=None)


def _cost(facts: Facts) -> float:
    return facts["seconds"] / facts.get("tokens", 1)


def _speed(facts: Facts) -> str:
    seconds = facts["seconds"]
    if "tokens" in facts:
        return f"{facts['tokens'] / seconds:,.0f} tokens/s"
    time = f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"
    return f"{time} ({facts['words'] / seconds / 1e6:.3g}M words/s)" if "words" in facts else time
