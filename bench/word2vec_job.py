"""One word2vec run in a process of its own, so that its memory can be measured.

xpnlp and gensim take the same calls, so only the import differs.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any


def word2vec_class(runner: str) -> Callable[..., Any]:
    if runner == "gensim":
        from gensim.models import Word2Vec as GensimWord2Vec

        return GensimWord2Vec
    from xpnlp import Word2Vec

    return partial(Word2Vec, backend=runner)


def run(
    runner: str, corpus: str, options: dict[str, Any], warm_up: str | None, output: str | None
) -> dict[str, float]:
    """Without an output, the run stops after the vocabulary."""
    word2vec = word2vec_class(runner)
    if warm_up:
        word2vec(corpus_file=warm_up, **{**options, "epochs": 1, "min_count": 1})
    model = word2vec(**options)
    started = perf_counter()
    model.build_vocab(corpus_file=corpus)
    read = perf_counter()
    words = model.corpus_total_words
    if output:
        model.train(corpus_file=corpus, total_words=words, epochs=model.epochs)
    trained = perf_counter()
    if output:
        model.wv.save_word2vec_format(output, binary=output.endswith(".bin"))
    return {"read": read - started, "train": trained - read, "words": words, "epochs": model.epochs}


if __name__ == "__main__":
    print(json.dumps(run(**json.loads(sys.argv[1]))))
