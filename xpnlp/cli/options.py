"""Options that several commands take."""

from typing import Annotated, Any

import typer

Backend = Annotated[
    str | None, typer.Option(help="numpy, cupy or auto. [default: XPNLP_BACKEND, else auto]")
]
Encoding = Annotated[str, typer.Option(help="Of files without a byte-order mark.")]
Column = Annotated[
    list[str] | None,
    typer.Option(help="The text in a CSV, TSV, JSONL or Parquet file, by name or number; or none."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file of another kind, or an unfinished run.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from OUTPUT.checkpoint.")]
CheckpointMinutes = Annotated[float, typer.Option(help="Between checkpoints.")]
Distributed = Annotated[
    bool, typer.Option("--distributed", help="Train one model on all the ranks of mpiexec.")
]
Workers = Annotated[int, typer.Option(help="Threads; -1: every core.")]
Int8 = Annotated[
    bool, typer.Option("--int8", help="Round the weights to 8 bits, which is faster on the CPU.")
]
Lower = Annotated[bool, typer.Option("--lower", help="Lower-case every token.")]
DropPunctuation = Annotated[
    bool, typer.Option("--drop-punctuation", help="Take punctuation off the ends of tokens.")
]
StopWords = Annotated[str | None, typer.Option(help="A file of words to leave out.")]
UserWords = Annotated[str | None, typer.Option(help="A user dictionary for --tokenizer jieba.")]
Phrases = Annotated[
    bool, typer.Option("--phrases", help="Join words that often go together, as in new_york.")
]

_TOKENIZER_OPTIONS = "lower", "drop_punctuation", "stop_words", "user_words", "phrases"


def arguments_of(context: typer.Context, *others: str) -> dict[str, Any]:
    """Return a command's options as the Python arguments of their names, but for some others."""
    options = {name: x for name, x in context.params.items() if name not in ("json", *others)}
    options["column"] = list(options["column"] or ()) or None
    wanted = {name: x for name in _TOKENIZER_OPTIONS if (x := options.pop(name, None))}
    if wanted:
        from xpnlp import Tokenizer

        options["tokenizer"] = Tokenizer(options["tokenizer"], **wanted)
    return options
