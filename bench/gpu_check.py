"""Everything that needs a real GPU, in under ten minutes. It installs nothing.

    python -m bench.gpu_check [--data FOLDER] [--out FOLDER]

The data folder holds a corpus, named corpus.* or enwiki/*, and optionally eval/.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from bench.case import ROOT
from xpnlp.backend import cupy_problem, gpu_name

PYTEST = [sys.executable, "-m", "pytest", "-q", "--require-gpu", "-p", "no:cacheprovider"]
KERNEL_TESTS = [
    *("tests/ops/test_negative_sampling.py", "tests/ops/test_scatter.py"),
    *("tests/ops/test_elementwise.py", "tests/ops/test_rows.py", "tests/ops/test_attention.py"),
    *("-m", "gpu", "-k", "not trips_an_assertion"),
]
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")
TIME_LIMIT = 570


def _steps(data: Path | None, out: Path) -> dict[str, list[str]]:
    steps = {"GPU tests": [*PYTEST, "tests", "-m", "gpu"]}
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    for tool in SANITIZER_TOOLS:
        command = [sanitizer, "--tool", tool, "--error-exitcode", "9", "--report-api-errors", "no"]
        if tool in ("racecheck", "synccheck"):  # The other two must see what CuPy's kernels write.
            command += [
                "--kernel-name",
                "regex=train_windows|scatter_add|fused_|cross_entropy|normalize|attention",
            ]
        # Inside CuPy's memory pool, an overrun would land in memory that is allocated.
        steps[f"compute-sanitizer {tool}"] = [*command, *PYTEST, *KERNEL_TESTS, "--no-gpu-pool"]
    bench = [
        sys.executable,
        "-m",
        "bench",
        f"--out={out}",
        "--seeds=3",
        "-k",
        "(cupy or gpu) and not compile and not scaling",
    ]
    if data:
        corpora = [*data.glob("corpus.*"), *data.glob("enwiki/*")]
        if not corpora:
            sys.exit(f"error: {data} holds neither corpus.* nor enwiki/")
        bench.append(f"--corpus={corpora[0]}")
        bench += [f"--eval-dir={data / 'eval'}"] if (data / "eval").is_dir() else []
    steps["benchmarks"] = bench
    return steps


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu_check")
    parser.add_argument("--data", type=lambda path: Path(path).resolve())
    parser.add_argument("--out", type=lambda path: Path(path).resolve(), default=ROOT / "reports")
    options = parser.parse_args()
    if cupy_problem():
        sys.exit(f"error: gpu-check needs a GPU, but {cupy_problem()}")
    options.out.mkdir(parents=True, exist_ok=True)
    table = options.out / "bench.md"
    table.unlink(missing_ok=True)

    deadline = perf_counter() + TIME_LIMIT
    summary, logs, failed = [], [], False
    for name, command in _steps(options.data, options.out).items():
        started = perf_counter()
        passed, log = _run(command, deadline - started)
        failed |= not passed
        verdict = "passed" if passed else "FAILED"
        summary.append(f"- {name}: {verdict} in {perf_counter() - started:.0f} s")
        logs.append(f"## {name}\n\n```\n{log[-6000:].strip()}\n```\n")
        print(summary[-1] if passed else f"{summary[-1]}\n{log[-2500:]}", flush=True)
    figures = table.read_text(encoding="utf-8") if table.exists() else ""
    report = options.out / "gpu-check.md"
    sections = [f"# GPU check on {gpu_name()}\n", *summary, "", figures, *logs]
    report.write_text("\n".join(sections), encoding="utf-8")
    print(f"\n{figures}\nWrote {report}")
    return int(failed)


def _run(command: list[str], seconds: float) -> tuple[bool, str]:
    try:
        run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=seconds)
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return run.returncode == 0, run.stdout + run.stderr


if __name__ == "__main__":
    sys.exit(main())
