"""`xpnlp seq2seq train`."""

from typing import Annotated

import typer
from typer import Argument, Option

from xpnlp.cli import training as shared
from xpnlp.cli.options import (
    Backend,
    CheckpointMinutes,
    Distributed,
    Encoding,
    Overwrite,
    Resume,
    Workers,
)
from xpnlp.cli.output import Json

Source = Annotated[str, Argument(help="One sentence on each line; alone, a table of pairs.")]
Target = Annotated[str | None, Argument(help="Their translations, line for line.")]
Column = Annotated[
    list[str] | None,
    Option(help="Of a table, twice: the sources, then the targets. Names or numbers."),
]


def train(
    context: typer.Context,
    source: Source,
    output: shared.Output,
    target: Target = None,
    valid: Annotated[
        str | None, Option(help="Sources, or a table; else some are split off.")
    ] = None,
    valid_target: Annotated[str | None, Option(help="The translations of --valid.")] = None,
    start: shared.Start = None,
    preset: Annotated[
        str | None, Option(help="transformer, lstm, book, book-peeky or book-attention.")
    ] = None,
    epochs: shared.Epochs = None,
    max_minutes: shared.MaxMinutes = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    log: shared.Log = None,
    curve: shared.Curve = None,
    tokenizer: shared.Tokenizer = None,
    max_vocab: shared.MaxVocab = None,
    sentencepiece: shared.SentencePiece = None,
    word_vectors: shared.WordVectors = None,
    split_sentences: Annotated[
        bool | None, Option(help="Have each sentence of a line translated alone.")
    ] = None,
    copy_untranslatable: Annotated[
        bool | None, Option(help="Have a number, a rule, a URL and the like copied.")
    ] = None,
    abbreviations: Annotated[
        str | None, Option(help="More words that end no sentence, as in 'Sra. Avda.'")
    ] = None,
    architecture: shared.Architecture = None,
    layers: shared.Layers = None,
    embedding_size: shared.EmbeddingSize = None,
    hidden_size: shared.HiddenSize = None,
    heads: shared.Heads = None,
    norm: shared.Norm = None,
    cell: shared.Cell = None,
    attention: Annotated[str | None, Option(help="If recurrent: none, dot, cosine or mlp.")] = None,
    reverse: Annotated[bool | None, Option(help="Read the source backwards.")] = None,
    peeky: Annotated[bool | None, Option(help="Show every step the encoder's last state.")] = None,
    bidirectional: Annotated[bool | None, Option(help="Read the source both ways.")] = None,
    tied: shared.Tied = None,
    residual: shared.Residual = None,
    dropout: shared.Dropout = None,
    smoothing: Annotated[float | None, Option(help="Label smoothing.")] = None,
    batch_tokens: Annotated[
        int | None, Option(help="Tokens in a batch, on the longer side.")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Pairs in a batch, in place of that.")] = None,
    accumulate: shared.Accumulate = None,
    optimizer: shared.Optimizer = None,
    lr: shared.Lr = None,
    weight_decay: shared.WeightDecay = None,
    clip: shared.Clip = None,
    schedule: shared.Schedule = None,
    warmup: shared.Warmup = None,
    average_last: shared.AverageLast = None,
    patience: shared.Patience = None,
    validate_every: shared.ValidateEvery = None,
    valid_tokens: shared.ValidTokens = None,
    checkpoint_minutes: CheckpointMinutes = 1.0,
    precision: shared.Precision = None,
    seed: shared.Seed = None,
    distributed: Distributed = False,
    workers: Workers = -1,
    encoding: Encoding = "utf-8",
    column: Column = None,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Train a translator. The preset chooses what you leave out, to suit the text."""
    from xpnlp import Seq2Seq

    shared.train_and_report(context, Seq2Seq.train, Seq2Seq.load)
