"""Results, which go to standard output."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from xpnlp.errors import printable

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

# Controls but LF, and the marks that reorder text. Joiners and wide spaces belong to scripts.
_STEERING = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def print_text(text: str) -> None:
    """A file or a pipe gets a model's text as it is, and a terminal no control characters."""
    print(
        _STEERING.sub(lambda c: printable(c[0]), text) if sys.stdout.isatty() else text, flush=True
    )


def print_columns(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    from rich.cells import cell_len  # A Chinese character takes two cells.

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        print(indent + "  ".join(padded).rstrip())
