"""What `lm train` and `seq2seq train` share. The preset chooses what is left out."""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Context, Option

from xpnlp.cli.job import join_if
from xpnlp.cli.options import arguments_of
from xpnlp.cli.output import apart_from, print_json
from xpnlp.cli.stopping import offering_resume
from xpnlp.errors import printable

Output = Annotated[str, Option("-o", "--output", help="The model that validates best.")]
Start = Annotated[
    str | None, Option("--from", help="Fine-tune a copy of this model, or give it more epochs.")
]
WordVectors = Annotated[str | None, Option(help="Start the embedding from this file of vectors.")]
SentencePiece = Annotated[
    str | None, Option(help="Your own SentencePiece model, as the tokenizer.")
]
Accumulate = Annotated[int | None, Option(help="Batches whose gradients add up to one step.")]
Epochs = Annotated[int | None, Option(help="Passes over the text.")]
MaxMinutes = Annotated[
    float | None, Option(help="Stop by then. Without --epochs, a cosine schedule is fitted to it.")
]
Log = Annotated[str | None, Option(help="Write each validation here, as a line of JSON.")]
Curve = Annotated[str | None, Option(help="Draw the losses in this picture.")]
Tokenizer = Annotated[str | None, Option(help="auto, subwords, words, whitespace, chars or jieba.")]
MaxVocab = Annotated[int | None, Option(help="The most kinds of token.")]
Architecture = Annotated[str | None, Option(help="recurrent or transformer.")]
Cell = Annotated[str | None, Option(help="lstm, gru, rnn or relu.")]
Layers = Annotated[int | None, Option(help="The depth.")]
EmbeddingSize = Annotated[int | None, Option(help="Also the width of a Transformer.")]
HiddenSize = Annotated[int | None, Option(help="Of a recurrent state, or a feed-forward network.")]
Heads = Annotated[int | None, Option(help="Of a Transformer's attention.")]
Norm = Annotated[str | None, Option(help="A Transformer's layer norm comes pre or post.")]
Tied = Annotated[bool | None, Option(help="The output layer shares the embedding.")]
Residual = Annotated[bool | None, Option(help="Add each recurrent layer's input to its output.")]
Dropout = Annotated[float | None, Option(help="The share of activations to drop.")]
Optimizer = Annotated[str | None, Option(help="adamw, adam, adagrad or sgd.")]
Lr = Annotated[float | None, Option(help="The highest learning rate.")]
WeightDecay = Annotated[float | None, Option(help="Of adamw.")]
Clip = Annotated[float | None, Option(help="The largest norm of a gradient; 0: any.")]
Schedule = Annotated[str | None, Option(help="cosine, plateau, inverse-root or constant.")]
Warmup = Annotated[int | None, Option(help="Steps to reach the highest rate.")]
AverageLast = Annotated[float | None, Option(help="Average the weights over this last share.")]
Patience = Annotated[int | None, Option(help="Stop after this many validations with no new best.")]
ValidateEvery = Annotated[int | None, Option(help="Steps, besides at the end of each epoch.")]
ValidTokens = Annotated[int | None, Option(help="Validate on only so many tokens.")]
Precision = Annotated[str | None, Option(help="Of products in training: float32 or bfloat16.")]
Seed = Annotated[int | None, Option(help="On numpy, it fixes every weight.")]


def train_and_report(
    context: Context, train: Callable[..., Any], load: Callable[..., Any], **changes: Any
) -> None:
    """Call `train` with the options, or fine-tune what `load` opens, and print the result."""
    from xpnlp.runtime.ranks import ranks_for
    from xpnlp.train.reports import describe

    options, start = arguments_of(context, "start") | changes, context.params["start"]
    join_if(options["distributed"])
    if start is not None:
        backend = ranks_for(options["distributed"]).backend(options["backend"])  # Picks its GPU.
        train = load(start, backend).fine_tune
    with offering_resume(options["output"]):
        model = train(**options, progress=True)
    best = min(model.history, key=lambda record: record["valid_loss"])
    output = str(model.saved_at or options["output"])
    with apart_from(output, options["log"]):
        if context.params["json"]:
            facts = {"vocabulary": len(model.lexicon), "weights": model.parameters.count}
            facts |= {"backend": model.backend, "finished": model.is_finished, "output": output}
            print_json({**best, **facts, "history": model.history})
            return
        if start is not None:
            print(f"Started at {describe(model.history[0])}")
        print(f"Best at {describe(best)}\nSaved {printable(output)}")
        if not model.is_finished:
            print("The time is up. The same command with --resume goes on from here.")
