"""`xpnlp lm train`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from xpnlp.cli import training as shared
from xpnlp.cli.options import (
    Backend,
    CheckpointMinutes,
    Column,
    Distributed,
    Encoding,
    Overwrite,
    Resume,
    Workers,
)
from xpnlp.cli.output import Json

Text = Annotated[
    list[str], Argument(help="Files or folders, plain or compressed, or - for standard input.")
]


def train(
    context: typer.Context,
    text: Text,
    output: shared.Output,
    valid: Annotated[str | None, Option(help="Text to validate on; else the last 5%.")] = None,
    start: shared.Start = None,
    preset: Annotated[str | None, Option(help="fast, transformer, book or book-better.")] = None,
    epochs: shared.Epochs = None,
    max_minutes: shared.MaxMinutes = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    log: shared.Log = None,
    curve: shared.Curve = None,
    tokenizer: shared.Tokenizer = None,
    max_vocab: shared.MaxVocab = None,
    keep_spacing: Annotated[bool | None, Option(help="Keep indentation and blank lines.")] = None,
    sentencepiece: shared.SentencePiece = None,
    word_vectors: shared.WordVectors = None,
    architecture: shared.Architecture = None,
    cell: shared.Cell = None,
    layers: shared.Layers = None,
    embedding_size: shared.EmbeddingSize = None,
    hidden_size: shared.HiddenSize = None,
    heads: shared.Heads = None,
    norm: shared.Norm = None,
    tied: shared.Tied = None,
    residual: shared.Residual = None,
    dropout: shared.Dropout = None,
    variational: Annotated[bool | None, Option(help="One dropout mask for all steps.")] = None,
    weight_drop: Annotated[float | None, Option(help="Dropout of recurrent weights.")] = None,
    word_dropout: Annotated[float | None, Option(help="Dropout of whole words.")] = None,
    batch_size: Annotated[int | None, Option(help="Stretches of text in a batch.")] = None,
    time_steps: Annotated[
        int | None, Option(help="Tokens in each; a new Transformer's context.")
    ] = None,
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
    """Train a language model. The preset chooses what you leave out, to suit the text."""
    from xpnlp import LanguageModel

    paths = list(map(Path, text))
    shared.train_and_report(context, LanguageModel.train, LanguageModel.open, text=paths)
