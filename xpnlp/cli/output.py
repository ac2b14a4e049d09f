"""Results, which go to standard output."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from math import isnan
from typing import Annotated, Any

import typer

from xpnlp.errors import printable
from xpnlp.io.streams import descriptor_of
from xpnlp.textmodel.scores import TokenScores, total_of

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
PerToken = Annotated[bool, typer.Option("--per-token", help="Give each token's figure too.")]

# Controls but tab and LF, and the marks that reorder text. Scripts need joiners and wide spaces.
_STEERING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def apart_from(*outputs: str | None) -> AbstractContextManager[object]:
    """Inside, printing goes to standard error if one of the outputs takes standard output."""
    is_taken = any(output and descriptor_of(output) == 1 for output in outputs)
    return redirect_stdout(sys.stderr) if is_taken else nullcontext()


def print_json(result: Any) -> None:
    """Print a result for a program to read."""
    print(json.dumps(result, indent=2))


def print_scores(lines: Iterable[TokenScores], per_token: bool, as_json: bool) -> None:
    """Print the sum of each line's log-probabilities as they come, and if asked each token's."""
    before = "["
    for tokens in lines:
        total = total_of(tokens)
        if as_json:
            result: dict[str, Any] = {"log_probability": total}
            if per_token:
                result["tokens"] = tokens
            if isnan(total):  # A line that could not be scored. JSON has no NaN.
                result = {"log_probability": None}
            print(before, json.dumps(result), sep="\n", end="")
            before = ","
        else:
            pairs = (f"{token!r} {log_p:.4f}" for token, log_p in tokens) if per_token else ()
            print(f"{total:.4f}", *pairs, sep="\t")
    if as_json:
        print("[]" if before == "[" else "\n]")


def print_text(text: str, end: str = "\n") -> None:
    """Print a model's text: as it is to a file or a pipe, and without controls to a terminal."""
    if sys.stdout.isatty():
        text = _STEERING.sub(lambda control: printable(control[0]), text)
    print(text, end=end, flush=True)


def print_columns(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Print rows with their cells lined up."""
    from rich.cells import cell_len  # A Chinese character takes two cells.

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        print(indent + "  ".join(padded).rstrip())
