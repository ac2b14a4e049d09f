"""`xpnlp lm train`, `eval`, `score`, `generate` and `export`."""

import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from xpnlp.cli import train_lm
from xpnlp.cli.options import Backend, Column, Encoding, Int8, Workers
from xpnlp.cli.output import Json, PerToken, print_columns, print_json, print_scores, print_text
from xpnlp.cli.train_lm import Text

app = typer.Typer(help="Train language models, score text and write it.", no_args_is_help=True)
app.command()(train_lm.train)

Model = Annotated[str, Argument(help="A file from `lm train`, or a GPT-2 hub name or folder.")]

_ESCAPES = {r"\n": "\n", r"\t": "\t", r"\\": "\\"}
_BETWEEN_TEXTS = "\n" + "-" * 40 + "\n"


@app.command("eval")
def evaluate(
    model: Model,
    text: Text,
    dynamic: Annotated[
        bool, Option("--dynamic", help="Also score while learning from the text so far.")
    ] = False,
    dynamic_lr: Annotated[float | None, Option(help="The learning rate for that.")] = None,
    int8: Int8 = False,
    workers: Workers = -1,
    encoding: Encoding = "utf-8",
    column: Column = None,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """The perplexity of a text, over every token and line end."""
    from xpnlp import LanguageModel

    result = LanguageModel.open(model, backend, workers, int8=int8).evaluate(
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
def score(
    model: Model,
    text: Text,
    per_token: PerToken = False,
    int8: Int8 = False,
    workers: Workers = -1,
    encoding: Encoding = "utf-8",
    column: Column = None,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """The log-probability of each line on its own."""
    from xpnlp import LanguageModel
    from xpnlp.runtime.display import announce_compiling

    with announce_compiling():
        scores = LanguageModel.open(model, backend, workers, int8=int8).iter_scores(
            list(map(Path, text)), encoding=encoding, column=column or None
        )
        print_scores(scores, per_token, json)


@app.command()
def generate(
    model: Model,
    prompt: Annotated[
        list[str] | None, Argument(help="The text to go on from, or several.")
    ] = None,
    length: Annotated[int, Option(help="The most tokens to add.")] = 100,
    samples: Annotated[int | None, Option(help="Texts to write for each prompt.")] = None,
    temperature: Annotated[float, Option(help="Lower is safer; 0 takes the best token.")] = 1.0,
    top_k: Annotated[int | None, Option(help="Draw among this many best tokens.")] = None,
    top_p: Annotated[float | None, Option(help="Draw among the best that sum to this.")] = None,
    repetition_penalty: Annotated[
        float, Option(help="Above 1, tokens that have come are less likely.")
    ] = 1.0,
    ban: Annotated[list[str] | None, Option(help="A word never to write. Repeat for more.")] = None,
    stop: Annotated[
        list[str] | None, Option(help=r"Stop before this; '\n' is a line's end. Repeat for more.")
    ] = None,
    seed: Annotated[int | None, Option(help="The same seed writes the same text.")] = None,
    int8: Int8 = False,
    workers: Workers = -1,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Write text that goes on from a prompt."""
    from xpnlp import LanguageModel
    from xpnlp.lm.generation import SamplingOptions
    from xpnlp.runtime.display import announce_compiling

    prompts = prompt or [""]
    options = SamplingOptions(
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        repetition_penalty=repetition_penalty,
        ban=ban or (),
        stop=[_unescaped(each) for each in stop or ()],
        seed=seed,
    )
    with announce_compiling():
        writer = LanguageModel.open(model, backend, workers, int8=int8)
        if len(prompts) > 1 or samples is not None:
            texts = writer.generate(prompts, length, samples=samples, **options)
            if json:
                print_json({"texts": texts})
            else:
                print_text(_BETWEEN_TEXTS.join(texts))
        elif json:
            print_json({"text": writer.generate(prompts[0], length, **options)})
        else:
            pieces = writer.stream(prompts[0], length, **options)
            print_text(prompts[0] + next(pieces, ""), end="")  # After any note about compiling.
            for piece in pieces:
                print_text(piece, end="")
            print_text("")


@app.command()
def export(
    model: Model,
    folder: Annotated[str, Argument(help="The folder to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Write among other files.")] = False,
) -> None:
    """Write a GPT-2 model as a folder that transformers loads."""
    from xpnlp import LanguageModel

    LanguageModel.open(model, "numpy").export(folder, overwrite=overwrite)


def _unescaped(text: str) -> str:
    """The text with a line end or a tab for its escape, since those are hard to type in a shell."""
    return re.sub(r"\\[nt\\]", lambda escape: _ESCAPES[escape[0]], text)
