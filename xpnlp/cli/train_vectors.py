"""`xpnlp vectors skipgram`, `cbow`, `documents` and `count`."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from xpnlp.cli.job import join_if
from xpnlp.cli.options import (
    Backend,
    CheckpointMinutes,
    Column,
    Distributed,
    DropPunctuation,
    Encoding,
    Lower,
    Overwrite,
    Phrases,
    Resume,
    StopWords,
    UserWords,
    Workers,
    arguments_of,
)
from xpnlp.cli.output import Json, apart_from, print_json
from xpnlp.cli.stopping import offering_resume
from xpnlp.errors import InputError, printable

if TYPE_CHECKING:
    from xpnlp import Word2Vec

app = typer.Typer()

_SAMPLE_HELP = "Thin out words above this share of the text; 0: off."
_REPORTED_SETTINGS = "epochs", "sample", "alpha", "negative", "min_n", "max_n"

Corpus = Annotated[
    list[str], Argument(help="Files or folders, plain or compressed, or - for standard input.")
]
Output = Annotated[
    str, Option("-o", "--output", help=".vec or .txt: text; .bin: binary; else native.")
]
VectorSize = Annotated[int, Option(help="Numbers in a vector.")]
Window = Annotated[int, Option(help="The furthest that a context word may be.")]
MinCount = Annotated[int, Option(help="Leave out rarer words.")]
MaxFinalVocab = Annotated[int | None, Option(help="Keep at most this many words.")]
Sample = Annotated[float | None, Option(help=_SAMPLE_HELP)]
Seed = Annotated[int, Option(help="With --workers 1 on numpy, it fixes every byte.")]
Tokenizer = Annotated[str | None, Option(help="whitespace (the default), words, jieba or chars.")]
Preset = Annotated[
    str, Option(help="auto: choose from the corpus what is not given; gensim: gensim's defaults.")
]
Epochs = Annotated[int | None, Option(help="Passes over the corpus. [default: by --preset]")]
Negative = Annotated[
    int | None, Option(help="Random words to tell each true word from. [default: by --preset]")
]
PresetSample = Annotated[float | None, Option(help=f"{_SAMPLE_HELP} [default: by --preset]")]
Alpha = Annotated[float | None, Option(help="The first learning rate. [default: by --preset]")]
MinAlpha = Annotated[float, Option(help="The last learning rate.")]
Hs = Annotated[
    bool, Option("--hs", help="Hierarchical softmax, without negatives unless --negative is given.")
]
NsExponent = Annotated[float, Option(help="Negatives follow counts to this power.")]
ShrinkWindows = Annotated[bool, Option(help="Draw each window's radius at random.")]


@app.command("cbow", help="Train CBOW vectors: faster, and good on frequent words.")
@app.command("skipgram", help="Train skip-gram vectors: better on rare words.")
def word2vec(
    context: typer.Context,
    corpus: Corpus,
    output: Output,
    vector_size: VectorSize = 100,
    window: Window = 5,
    min_count: MinCount = 5,
    max_final_vocab: MaxFinalVocab = None,
    preset: Preset = "auto",
    epochs: Epochs = None,
    negative: Negative = None,
    sample: PresetSample = None,
    alpha: Alpha = None,
    min_alpha: MinAlpha = 0.0001,
    subwords: Annotated[
        bool, Option("--subwords", help="Train FastText. A .bin is then fastText's.")
    ] = False,
    min_n: Annotated[int | None, Option(help="The shortest n-gram. [default: by --preset]")] = None,
    max_n: Annotated[int | None, Option(help="The longest n-gram. [default: by --preset]")] = None,
    bucket: Annotated[int | None, Option(help="Hashes of n-grams. [default: 2000000]")] = None,
    hs: Hs = False,
    ns_exponent: NsExponent = 0.75,
    cbow_mean: Annotated[int, Option(help="CBOW averages its contexts (1) or sums (0).")] = 1,
    shrink_windows: ShrinkWindows = True,
    resume: Resume = False,
    checkpoint_minutes: CheckpointMinutes = 1.0,
    distributed: Distributed = False,
    seed: Seed = 1,
    workers: Workers = -1,
    tokenizer: Tokenizer = None,
    lower: Lower = False,
    drop_punctuation: DropPunctuation = False,
    stop_words: StopWords = None,
    user_words: UserWords = None,
    phrases: Phrases = False,
    encoding: Encoding = "utf-8",
    column: Column = None,
    overwrite: Overwrite = False,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Train word2vec. Every option but --subwords and --json is the Python argument of its name."""
    from xpnlp import FastText, Word2Vec

    if not subwords and (min_n, max_n, bucket) != (None, None, None):
        raise InputError("--min-n, --max-n and --bucket are for n-grams; add --subwords")
    model_class = FastText if subwords else Word2Vec
    _train(partial(model_class, sg=int(context.info_name == "skipgram")), context)


@app.command()
def documents(
    context: typer.Context,
    corpus: Corpus,
    output: Output,
    dm: Annotated[
        bool, Option("--dm/--dbow", help="Predict words from a document and a window, or it alone.")
    ] = True,
    dbow_words: Annotated[
        bool, Option("--dbow-words", help="With --dbow, train word vectors too.")
    ] = False,
    vector_size: VectorSize = 100,
    window: Window = 5,
    min_count: MinCount = 5,
    max_final_vocab: MaxFinalVocab = None,
    preset: Preset = "auto",
    epochs: Epochs = None,
    negative: Negative = None,
    sample: PresetSample = None,
    alpha: Alpha = None,
    min_alpha: MinAlpha = 0.0001,
    hs: Hs = False,
    ns_exponent: NsExponent = 0.75,
    dm_mean: Annotated[int | None, Option(help="DM averages (1, the default) or sums (0).")] = None,
    shrink_windows: ShrinkWindows = True,
    resume: Resume = False,
    checkpoint_minutes: CheckpointMinutes = 1.0,
    distributed: Distributed = False,
    seed: Seed = 1,
    workers: Workers = -1,
    tokenizer: Tokenizer = None,
    lower: Lower = False,
    drop_punctuation: DropPunctuation = False,
    stop_words: StopWords = None,
    user_words: UserWords = None,
    phrases: Phrases = False,
    encoding: Encoding = "utf-8",
    column: Column = None,
    overwrite: Overwrite = False,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Train Doc2Vec: a vector for each line or table row, under its number from 0."""
    from xpnlp import Doc2Vec

    if dm and dbow_words:
        raise InputError("DM always trains word vectors; add --dbow, or leave out --dbow-words")
    _train(Doc2Vec, context)


def _train(train: Callable[..., "Word2Vec"], context: typer.Context) -> None:
    options = arguments_of(context, "corpus", "subwords")
    given = {name: x for name, x in options.items() if x is not None}
    if given["hs"]:
        given.setdefault("negative", 0)
    join_if(given["distributed"])
    with offering_resume(given["output"]):
        model = train(corpus_file=list(context.params["corpus"]), progress=True, **given)
    summary = summarise(model)
    report(summary, describe_training(summary), given["output"], context.params["json"])


@app.command()
def count(
    context: typer.Context,
    corpus: Corpus,
    output: Output,
    vector_size: VectorSize = 100,
    window: Window = 5,
    weighting: Annotated[str, Option(help="linear by distance, flat, or sentence.")] = "linear",
    min_count: MinCount = 5,
    max_final_vocab: MaxFinalVocab = None,
    sample: Sample = None,
    smoothing: Annotated[float, Option(help="Raise context counts to this power.")] = 0.75,
    shift: Annotated[float, Option(help="Lower every PMI by the log of this.")] = 1.0,
    power: Annotated[float, Option(help="The vectors are U times S to this power.")] = 0.5,
    method: Annotated[str, Option(help="The SVD: exact, randomized or auto.")] = "auto",
    seed: Seed = 1,
    workers: Workers = -1,
    tokenizer: Tokenizer = None,
    lower: Lower = False,
    drop_punctuation: DropPunctuation = False,
    stop_words: StopWords = None,
    user_words: UserWords = None,
    encoding: Encoding = "utf-8",
    column: Column = None,
    overwrite: Overwrite = False,
    backend: Backend = None,
    json: Json = False,
) -> None:
    """Make vectors by counting: co-occurrence, PPMI and SVD."""
    from xpnlp.count import count_vectors
    from xpnlp.io import kinds, outputs
    from xpnlp.runtime.display import watching
    from xpnlp.text.inputs import inputs_behind
    from xpnlp.vectors.keyed_vectors import save_by_suffix

    options = arguments_of(context, "corpus", "output", "overwrite")
    owned = outputs.Output(
        output, kinds.VECTORS, inputs=inputs_behind(*corpus), overwrite=overwrite
    )
    started = perf_counter()
    with owned, watching(True) as progress:
        wv = count_vectors(corpus_file=corpus, progress=progress, **options)
        seconds = perf_counter() - started
        save_by_suffix(output, wv, wv)
    summary = {"vocabulary": len(wv), "seconds": seconds, "backend": wv.backend}
    report(summary, f"Made {len(wv):,} vectors in {seconds:.1f} s on {wv.backend}", output, json)


def report(summary: dict[str, Any], description: str, output: str, json: bool) -> None:
    """Print what a command made and where it is, or else its summary as JSON."""
    with apart_from(output):
        if json:
            print_json({**summary, "output": output})
        else:
            print(f"{description}\nSaved {printable(output)}")


def summarise(model: "Word2Vec") -> dict[str, Any]:
    """Return the facts of a new model's training."""
    words_read = model.corpus_total_words * len(model.epoch_losses)
    settings = vars(model.settings)
    return {
        "vectors": len(model.weights.result),
        "vocabulary": len(model.wv),
        "words": model.corpus_total_words,
        "settings": {name: settings[name] for name in _REPORTED_SETTINGS if name in settings},
        "losses": model.epoch_losses,
        "train_seconds": model.total_train_time,
        "words_per_second": words_read / model.total_train_time,
        "backend": model.backend,
    }


def describe_training(summary: dict[str, Any]) -> str:
    """Return what `summarise` found as one line."""
    return (
        f"Trained {summary['vectors']:,} vectors on {summary['words']:,} words "
        f"x {len(summary['losses'])} epochs in {summary['train_seconds']:.1f} s: "
        f"{summary['words_per_second'] / 1e6:.1f}M words/s on {summary['backend']}, "
        f"loss {summary['losses'][-1]:.3f}"
    )
