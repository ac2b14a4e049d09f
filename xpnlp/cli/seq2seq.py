"""`xpnlp seq2seq train`, `translate`, `score`, `eval`, `attention` and `export`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from xpnlp.cli import train_seq2seq
from xpnlp.cli.options import (
    Backend,
    Encoding,
    Int8,
    Overwrite,
    Workers,
)
from xpnlp.cli.output import Json, PerToken, print_columns, print_json, print_scores, print_text
from xpnlp.cli.train_seq2seq import Column, Source, Target
from xpnlp.errors import printable

app = typer.Typer(help="Train translators, and use and score them.", no_args_is_help=True)
app.command()(train_seq2seq.train)

Model = Annotated[str, Argument(help="A file from `seq2seq train`.")]
Beam = Annotated[int | None, Option(help="Hypotheses to keep; 1 is greedy. [default: the model's]")]
LengthPenalty = Annotated[float | None, Option(help="Scores are divided by length to this power.")]
Split = Annotated[
    bool | None, Option(help="Translate each sentence of a line alone. [default: the model's]")
]
Copy = Annotated[
    bool | None, Option(help="Copy a number, a rule, a URL and the like. [default: the model's]")
]


@app.command()
def translate(
    model: Model,
    file: Annotated[str, Argument(help="The text; - is standard input.")] = "-",
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    n_best: Annotated[
        int | None,
        Option(help="Write so many for each line: its number, score, log-probability and text."),
    ] = None,
    split_sentences: Split = None,
    copy_untranslatable: Copy = None,
    batch_size: Annotated[int | None, Option(help="Lines to read before answering.")] = None,
    int8: Int8 = False,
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
    from xpnlp.seq2seq.pairs import read_lines
    from xpnlp.seq2seq.translating import LongLineError

    if batch_size is None and file == "-" and sys.stdin.isatty():
        batch_size = 1
    translator = Seq2Seq.load(model, backend, workers, int8=int8)
    results = translator.translate_lines(
        read_lines(file, encoding, column),
        n_best=n_best,
        beam=beam,
        length_penalty=length_penalty,
        split_sentences=split_sentences,
        copy_untranslatable=copy_untranslatable,
        batch_size=batch_size,
    )
    kept = []
    with announce_compiling():
        try:
            for number, result in enumerate(results, 1):
                if json:
                    kept.append([each._asdict() for each in result] if n_best else result)
                elif n_best:
                    for text, score, log_probability in result:
                        print_text(f"{number}\t{score:.4f}\t{log_probability:.4f}\t{text}")
                else:
                    print_text(result)
        except LongLineError:  # It comes after the last line.
            if json:
                print_json(kept)
            raise
    if json:
        print_json(kept)


@app.command()
def score(
    model: Model,
    source: Source,
    target: Target = None,
    per_token: PerToken = False,
    int8: Int8 = False,
    workers: Workers = -1,
    encoding: Encoding = "utf-8",
    column: Column = None,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Write the log-probability of each translation, given its source."""
    from xpnlp import Seq2Seq
    from xpnlp.runtime.display import announce_compiling
    from xpnlp.seq2seq.pairs import read_pairs

    translator = Seq2Seq.load(model, backend, workers, int8=int8)
    pairs = read_pairs(source, target, encoding, column or None)
    with announce_compiling():
        print_scores(translator.iter_scores(pairs), per_token, json)


@app.command("eval")
def evaluate(
    model: Model,
    source: Source,
    reference: Target = None,
    beam: Beam = None,
    length_penalty: LengthPenalty = None,
    split_sentences: Split = None,
    copy_untranslatable: Copy = None,
    bleu_tokenizer: Annotated[
        str, Option(help="sacrebleu's: 13a, zh, intl, char or none.")
    ] = "auto",
    int8: Int8 = False,
    workers: Workers = -1,
    encoding: Encoding = "utf-8",
    column: Column = None,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """BLEU, chrF and exact match against reference translations."""
    from xpnlp import Seq2Seq

    result = Seq2Seq.load(model, backend, workers, int8=int8).evaluate(
        source,
        reference,
        bleu_tokenizer=bleu_tokenizer,
        encoding=encoding,
        column=column or None,
        progress=True,
        beam=beam,
        length_penalty=length_penalty,
        split_sentences=split_sentences,
        copy_untranslatable=copy_untranslatable,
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


@app.command()
def export(
    model: Model,
    folder: Annotated[str, Argument(help="The folder to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Write among other files.")] = False,
) -> None:
    """Write a Transformer translator as a folder that CTranslate2 loads."""
    from xpnlp import Seq2Seq

    Seq2Seq.load(model, "numpy").export(folder, overwrite=overwrite)
