"""Results, which go to standard output."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def printable(text: str) -> str:
    """Spell out control characters, so that a word from a corpus cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2))


def print_columns(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    from rich.cells import cell_len  # A Chinese character takes two cells.

    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True))
        print(indent + "  ".join(padded).rstrip())


def describe_training(summary: Mapping[str, Any]) -> str:
    return (
        f"Trained {summary['vocabulary']:,} vectors on {summary['words']:,} words "
        f"x {len(summary['losses'])} epochs in {summary['train_seconds']:.1f} s: "
        f"{summary['words_per_second'] / 1e6:.1f}M words/s on {summary['backend']}, "
        f"loss {summary['losses'][-1]:.3f}"
    )
