"""Options of the suite, and the hooks that turn pytest-benchmark's results into one table."""

from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any

import pytest

from bench import chart
from bench.case import Case
from bench.inputs import Inputs
from bench.table import render
from xpnlp.cli.info import describe_machine
from xpnlp.errors import MissingExtraError
from xpnlp.runtime.threads import checked_workers

_TABLE = pytest.StashKey[str]()
_STARTED = perf_counter()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--corpus", type=Path, help="text to train on (default: the demo's speeches)")
    parser.addoption("--eval-dir", type=Path, help="a folder of similarity and analogy files")
    parser.addoption("--multi30k", type=Path, help="Multi30k's tok folder, for baskets")
    parser.addoption("--workers", type=int, default=-1, help="threads, for us and the peers alike")
    parser.addoption("--seeds", type=int, default=1, help="runs of each training case to average")
    parser.addoption("--translator", type=Path, help="a pre-norm Transformer for beam search")
    parser.addoption("--sentences", type=Path, help="the lines that it translates")
    parser.addoption("--minutes", type=float, default=inf, help="start no case after this time")
    parser.addoption("--table", type=Path, help="also write the table here, and a chart beside it")


@pytest.fixture(scope="session")
def inputs(pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory) -> Inputs:
    return Inputs.prepare(pytestconfig.option, tmp_path_factory.mktemp("bench"))


@pytest.fixture(scope="session")
def workers(pytestconfig: pytest.Config) -> int:
    return checked_workers(pytestconfig.option.workers)


@pytest.fixture
def case(benchmark: Any) -> Case:
    return Case(benchmark)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: not item.name.startswith("test_limit"))


def pytest_runtest_setup(item: pytest.Item) -> None:
    if perf_counter() - _STARTED > 60 * item.config.option.minutes:
        pytest.skip("out of time")


def pytest_benchmark_update_machine_info(config: pytest.Config, machine_info: Any) -> None:
    machine_info.pop("node", None)
    machine_info["xpnlp"] = facts = describe_machine("numpy")
    peers = "gensim", "fasttext", "torch", "transformers", "scikit-learn", "ctranslate2"
    for peer in (*peers, "mpi4py", "mpich"):
        with suppress(PackageNotFoundError):
            facts["versions"][peer] = version(peer)


def pytest_benchmark_update_json(config: pytest.Config, output_json: Any) -> None:
    config.stash[_TABLE] = render(output_json)
    if config.option.table:
        config.option.table.write_text(config.stash[_TABLE], encoding="utf-8")
        with suppress(MissingExtraError):
            chart.draw(output_json, config.option.table.with_suffix(".svg"))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    terminalreporter.write_line("\n" + config.stash.get(_TABLE, ""))
