"""`xpnlp seq2seq train`, `translate`, `eval` and `attention`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from xpnlp.cli import train_seq2seq
from xpnlp.cli.options import (
    Backend,
    Encoding,
    Overwrite,
    Workers,
)
from xpnlp.cli.output import Json, print_columns, print_json, print_text
from xpnlp.cli.train_seq2seq import Column, Source, Target
from xpnlp.errors import printable

app = typer.Typer(help="Train translators, and use and score them.", no_args_is_help=True)
app.command()(train_seq2seq.train)

Model = Annotated[str, Argument(help="A file from `seq2seq train`.")]
Beam = Annotated[int | None, Option(help="Hypotheses to keep; 1 is greedy. [default: the model's]")]
LengthPenalty = Annotated[float | None, Option(help="Scores are divided by length to this power.")]


@app.command()
def translate(
    model: Model,
    file: Annotated[str, Argument(help="One sentence on each line; - is standard input.")] = "-",
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    batch_size: Annotated[int | None, Option(help="Lines to read before answering.")] = None,
    workers: Workers = -1,
    encoding: Encoding = "utf-8",
    column: Annotated[
        str, Option(help="Translate this column of a table, by name or number.")
    ] = "none",
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Write one line of translation for each line."""
    from xpnlp import Seq2Seq
    from xpnlp.runtime.display import announce_compiling
    from xpnlp.seq2seq.model import LongLineError
    from xpnlp.seq2seq.pairs import read_lines

    if batch_size is None and file == "-" and sys.stdin.isatty():
        batch_size = 1
    translator = Seq2Seq.load(model, backend, workers)
    sources = read_lines(file, encoding, column)
    lines = translator.translate_lines(sources, beam, length_penalty, batch_size)
    with announce_compiling():
        if not json:
            for line in lines:
                print_text(line)
            return
        translations: list[str] = []
        try:
            translations.extend(lines)
        except LongLineError:  # It comes after the last line.
            print_json(translations)
            raise
    print_json(translations)


@app.command("eval")
def evaluate(
    model: Model,
    source: Source,
    reference: Target = None,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    bleu_tokenizer: Annotated[
        str, Option(help="sacrebleu's: 13a, zh, intl, char or none.")
    ] = "auto",
    workers: Workers = -1,
    encoding: Encoding = "utf-8",
    column: Column = None,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """BLEU, chrF and exact match against reference translations."""
    from xpnlp import Seq2Seq

    result = Seq2Seq.load(model, backend, workers).evaluate(
        source,
        reference,
        bleu_tokenizer=bleu_tokenizer,
        encoding=encoding,
        column=column or None,
        progress=True,
        beam=beam,
        length_penalty=length_penalty,
    )
    if json:
        print_json(result._asdict())
        return
    print_columns(
        [
            ("BLEU", f"{result.bleu:.2f}", result.bleu_signature),
            ("chrF", f"{result.chrf:.2f}", result.chrf_signature),
            ("exact match", f"{result.exact_match:.2%}", f"of {result.sentences:,} sentences"),
            ("unknown", f"{result.unknown_share:.2%}", "of the source tokens"),
        ]
    )


@app.command()
def attention(
    model: Model,
    text: Annotated[str, Argument(help="The sentence to translate.")],
    output: Annotated[str, Option("-o", "--output", help="A .png, .svg, .pdf or .jpg file.")],
    beam: Beam = None,
    overwrite: Overwrite = False,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Translate a sentence, and draw where each token of the translation looked."""
    from xpnlp import Seq2Seq
    from xpnlp.io import kinds
    from xpnlp.io.outputs import Output
    from xpnlp.runtime.display import announce_compiling

    with Output(output, kinds.PICTURE, inputs=[model], overwrite=overwrite), announce_compiling():
        alignment = Seq2Seq.load(model, backend).attention(text, beam=beam)
        alignment.plot(output)
    if json:
        print_json({**alignment._asdict(), "weights": alignment.weights.tolist(), "output": output})
    else:
        print_text(f"{alignment.translation}\nSaved {printable(output)}")
