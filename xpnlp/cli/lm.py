"""`xpnlp lm train`, `eval` and `generate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from xpnlp.cli import train_lm
from xpnlp.cli.options import (
    Backend,
    Column,
    Encoding,
    Workers,
)
from xpnlp.cli.output import Json, print_columns, print_json, print_text
from xpnlp.cli.train_lm import Text

app = typer.Typer(help="Train language models, score text and write it.", no_args_is_help=True)
app.command()(train_lm.train)

Model = Annotated[str, Argument(help="A file from `lm train`.")]


@app.command("eval")
def evaluate(
    model: Model,
    text: Text,
    dynamic: Annotated[
        bool, Option("--dynamic", help="Also score while learning from the text so far.")
    ] = False,
    dynamic_lr: Annotated[float | None, Option(help="The learning rate for that.")] = None,
    workers: Workers = -1,
    encoding: Encoding = "utf-8",
    column: Column = None,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """The perplexity of a text, over every token and line end."""
    from xpnlp import LanguageModel

    result = LanguageModel.load(model, backend, workers).evaluate(
        list(map(Path, text)),
        dynamic=dynamic,
        dynamic_lr=dynamic_lr,
        encoding=encoding,
        column=column or None,
        progress=True,
    )
    if json:
        print_json({name: value for name, value in result._asdict().items() if value is not None})
        return
    rows = [("perplexity", f"{result.perplexity:.2f}")]
    if dynamic:
        rows.append(("with dynamic evaluation", f"{result.dynamic_perplexity:.2f}"))
    print_columns(
        [*rows, ("tokens", f"{result.tokens:,}"), ("unknown", f"{result.unknown_share:.2%}")]
    )


@app.command()
def generate(
    model: Model,
    prompt: Annotated[str, Argument(help="The text to go on from.")] = "",
    length: Annotated[int, Option(help="Tokens to add.")] = 100,
    temperature: Annotated[float, Option(help="Lower is safer; 0 takes the best token.")] = 1.0,
    top_k: Annotated[int | None, Option(help="Draw among this many best tokens.")] = None,
    top_p: Annotated[float | None, Option(help="Draw among the best that sum to this.")] = None,
    ban: Annotated[list[str] | None, Option(help="A word never to write. Repeat for more.")] = None,
    seed: Annotated[int | None, Option(help="The same seed writes the same text.")] = None,
    workers: Workers = -1,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Write text that goes on from a prompt."""
    from xpnlp import LanguageModel
    from xpnlp.runtime.display import announce_compiling

    with announce_compiling():
        text = LanguageModel.load(model, backend, workers).generate(
            prompt,
            length,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            ban=ban or (),
            seed=seed,
        )
    if json:
        print_json({"text": text})
    else:
        print_text(text)
