"""`xpnlp vectors ...`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from xpnlp.cli.options import Backend
from xpnlp.cli.output import Json, describe_training, print_columns, print_json, printable
from xpnlp.errors import InputError
from xpnlp.progress import Watcher

if TYPE_CHECKING:
    from xpnlp import KeyedVectors, Word2Vec

app = typer.Typer(help="Train and query word vectors.", no_args_is_help=True)


@app.command("cbow", help="Train CBOW vectors: faster, and good on frequent words.")
@app.command("skipgram", help="Train skip-gram vectors: better on small corpora and rare words.")
def train(
    context: typer.Context,
    corpus: Annotated[
        list[str],
        Argument(help="Files or folders, plain or compressed, or - for standard input."),
    ],
    output: Annotated[
        str,
        Option("-o", "--output", help=".vec or .txt: text; .bin: binary; else the whole model."),
    ],
    vector_size: Annotated[int, Option(help="Numbers in a vector.")] = 100,
    window: Annotated[int, Option(help="The furthest that a context word may be.")] = 5,
    min_count: Annotated[int, Option(help="Leave out rarer words.")] = 5,
    max_final_vocab: Annotated[int | None, Option(help="Keep at most this many words.")] = None,
    epochs: Annotated[int, Option(help="Passes over the corpus.")] = 5,
    negative: Annotated[int, Option(help="Random words to tell each true word from.")] = 5,
    ns_exponent: Annotated[float, Option(help="Negatives follow counts to this power.")] = 0.75,
    sample: Annotated[float, Option(help="Thin out words above this share; 0: off.")] = 1e-3,
    alpha: Annotated[float, Option(help="The first learning rate.")] = 0.025,
    min_alpha: Annotated[float, Option(help="The last learning rate.")] = 0.0001,
    cbow_mean: Annotated[int, Option(help="CBOW averages its contexts (1) or sums (0).")] = 1,
    shrink_windows: Annotated[bool, Option(help="Draw each window's radius at random.")] = True,
    seed: Annotated[int, Option(help="With --workers 1 on numpy, it fixes every byte.")] = 1,
    workers: Annotated[int, Option(help="Threads; -1: every core.")] = -1,
    tokenizer: Annotated[
        str | None, Option(help="whitespace, words, jieba or chars. [default: whitespace]")
    ] = None,
    encoding: Annotated[str, Option(help="Of files without a byte-order mark.")] = "utf-8",
    backend: Backend = None,
    json: Json = False,
) -> None:
    from xpnlp.cli.progress import show_progress
    from xpnlp.files import check_writable
    from xpnlp.text.sources import list_files
    from xpnlp.vectors.keyed_vectors import is_word2vec_path

    files = list_files(corpus)
    check_writable(output)
    if Path(output).exists() and any(Path(f).exists() and Path(f).samefile(output) for f in files):
        raise InputError(f"{output} is part of the corpus; write the vectors somewhere else")
    # Every other option is the Word2Vec argument of the same name.
    options = {k: v for k, v in context.params.items() if k not in ("corpus", "output", "json")}
    options["sg"] = int(context.info_name == "skipgram")
    with show_progress() as progress:
        model, summary = train_and_summarise(options, progress, corpus_file=files)
        (model.wv.save_word2vec_format if is_word2vec_path(output) else model.save)(output)
    if json:
        print_json({**summary, "output": output})
    else:
        print(f"{describe_training(summary)}\nSaved {printable(output)}")


def train_and_summarise(
    options: dict[str, Any], progress: Watcher, **corpus: Any
) -> tuple["Word2Vec", dict[str, Any]]:
    from xpnlp import Word2Vec

    model = Word2Vec(**options)
    model.build_vocab(**corpus, progress=progress)
    _, words_read = model.train(progress=progress)
    return model, {
        "vocabulary": len(model.wv),
        "words": model.corpus_total_words,
        "losses": model.epoch_losses,
        "train_seconds": model.total_train_time,
        "words_per_second": words_read / model.total_train_time,
        "backend": model.backend,
    }


@app.command()
def similar(
    vectors: Annotated[Path, Argument(help="A file of vectors, in any format.")],
    words: Annotated[list[str], Argument(help="Each gets its own list of neighbours.")],
    topn: Annotated[int, Option(min=1, help="Neighbours for each word.")] = 10,
    json: Json = False,
) -> None:
    """List the words nearest to each word, by cosine."""
    from xpnlp.vectors.keyed_vectors import load_vectors

    table = load_vectors(vectors)
    found = {word: table.most_similar(_as_key(table, word), topn=topn) for word in words}
    if json:
        print_json(found)
        return
    for word, neighbours in found.items():
        print(printable(word))
        print_columns(((key, f"{cosine:.3f}") for key, cosine in neighbours), indent="  ")


def _as_key(table: "KeyedVectors", word: str) -> str | int:
    """The word as typed, else as the model's tokenizer would have it, else as an integer."""
    from xpnlp.text.tokenizers import get_tokenizer

    if word in table.key_to_index:
        return word
    candidates: list[str | int] = []
    if table.tokenizer == "words" and len(tokens := get_tokenizer("words").tokenize(word)) == 1:
        candidates += tokens
    with suppress(ValueError):
        candidates.append(int(word))
    return next((key for key in candidates if key in table.key_to_index), word)
