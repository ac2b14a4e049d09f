import gzip
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import assert_knows_topics, city_text, topic_text
from xpnlp import Tokenizer, Word2Vec
from xpnlp.runtime.ranks import Ranks
from xpnlp.text import shards
from xpnlp.text.columns import TextReader
from xpnlp.text.tokenizers import get_tokenizer
from xpnlp.word2vec.merging import Drift, merge_weights


@pytest.mark.parametrize(("ranks", "method"), [(2, "cbow"), (3, "skipgram")])
def test_ranks_count_every_word_learn_and_repeat_their_bytes(jobs, tmp_path, ranks, method):
    (tmp_path / "more.gz").write_bytes(gzip.compress(b"a0 a1 a2\r\n" * 3))
    line = f"vectors {method} text.txt more.gz --workers 1 --sample 0 --vector-size 100 --json"
    report = json.loads(jobs.finish(jobs.command(ranks, f"{line} -o one"))[0])
    jobs.finish(jobs.command(ranks, f"{line} -o two --checkpoint-minutes 0"))
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()

    model = Word2Vec.load(tmp_path / "one")
    counts = Counter((topic_text(count=2000) + "a0 a1 a2 " * 3).split())
    assert dict(zip(model.wv.index_to_key, model.wv.counts, strict=True)) == counts
    assert (model.corpus_count, report["words"]) == (2003, counts.total())
    assert_knows_topics(model.wv)
    alone = Word2Vec(
        corpus_file=tmp_path / "text.txt", sg=method == "skipgram", sample=0, preset="auto"
    )
    assert model.epoch_losses[-1] == pytest.approx(alone.epoch_losses[-1], rel=0.05)


def test_ranks_learn_the_phrases_of_the_whole_text(jobs, tmp_path):
    (tmp_path / "cities.txt").write_text(city_text())
    jobs.finish(jobs.command(2, "vectors cbow cities.txt --phrases --epochs 1 --workers 1 -o m"))
    model, alone = Word2Vec.load(tmp_path / "m"), Word2Vec(tokenizer=Tokenizer(phrases=True))
    alone.build_vocab(corpus_file=tmp_path / "cities.txt")
    assert sorted(model.tokenizer.phrases) == ["bank_of_america", "new_york"]
    counts = [dict(zip(x.wv.index_to_key, x.wv.counts, strict=True)) for x in (model, alone)]
    assert counts[0] == counts[1]


IN_PYTHON = """
import sys, numpy as np, xpnlp
from tests.helpers import assert_knows_topics, topic_sentences
from xpnlp.runtime.ranks import joined

backend = sys.argv[1]
options = {"sg": 1, "sample": 0, "min_count": 1, "distributed": True, "backend": backend}
model = xpnlp.Word2Vec(topic_sentences(500), seed=None, epochs=2, **options)
assert_knows_topics(model.wv)
assert len(set(joined().gather(model.wv.vectors.tobytes()))) == 1

model.build_vocab([[7, "a0", "new"]], update=True)  # Only one rank gets a sentence.
model.start_from(model.wv, freeze=["a0"])
before = model.wv[["a0", 7]]
model.train()
assert (model.wv["a0"] == before[0]).all() and (model.wv[7] != before[1]).any()

class Edit(xpnlp.CallbackAny2Vec):  # The other rank never touches its vectors.
    def on_epoch_end(self, model):
        if joined().rank == 0 and len(model.epoch_losses) == 2:
            model.wv.vectors[:, 0] = model.syn1neg[:, 0] = 0

model = xpnlp.Word2Vec(topic_sentences(20), epochs=3, callbacks=[Edit()], **options)
sizes = abs(model.wv.vectors).max(axis=0)
assert sizes[0] < 1e-3 * sizes[1], sizes[:2]  # Merging rounds.
"""


@pytest.mark.parametrize("backend", ["numpy", "cupy"])
def test_in_python_every_rank_ends_with_the_model(jobs, backend, request):
    if backend == "cupy":
        request.getfixturevalue("simulator")  # It has a GPU for each rank.
    jobs.finish(jobs.program(2, IN_PYTHON, backend))


FAMILY = """
import numpy as np, pytest, xpnlp
from tests.helpers import assert_knows_topics, topic_sentences
from xpnlp.runtime.ranks import joined

options = {"corpus_file": "text.txt", "sample": 0, "workers": 1, "epochs": 4, "distributed": True}
for model in (
    xpnlp.Word2Vec(sg=1, hs=1, negative=0, **options),
    xpnlp.FastText(sg=1, **options),
    xpnlp.FastText(hs=1, negative=0, **options),
    xpnlp.Doc2Vec(**options),
):
    assert_knows_topics(model.wv)
    for table in model.weights.tables(model.settings).values():
        assert len(set(joined().gather(table.tobytes()))) == 1

model = xpnlp.Doc2Vec(dm=0, **options | {"corpus_file": None})
model.build_vocab(corpus_file="text.txt")
assert model.train() == (4 * 20_000, 4 * 20_000)  # Each word is trained on one rank.
topics = np.array([words[0][0] for words in topic_sentences(2000)])
nearest = [found[0][0] for found in model.dv.most_similar_batch(range(2000), topn=1)]
assert (topics[nearest] == topics).mean() > 0.99

with pytest.raises(xpnlp.XpnlpError, match="give each rank all of it"):
    model.train([xpnlp.TaggedDocument(["a0"] * (1 + joined().rank), [0])])
"""


def test_every_rank_ends_with_each_model_of_the_family(jobs):
    jobs.finish(jobs.program(2, FAMILY))


@given(
    texts=st.lists(st.text("ab \n", max_size=60), min_size=1, max_size=30),
    size=st.integers(2, 5),
    tokenizer=st.sampled_from(["whitespace", "words", "chars"]),
)
def test_each_token_goes_to_exactly_one_rank(tmp_path, texts, size, tokenizer):
    files, split, found = [], get_tokenizer(tokenizer), Counter()
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_text(text)
        files.append(str(tmp_path / str(number)))
    for rank in range(size):
        ranks = Ranks()
        ranks.rank, ranks.size, ranks.check_agreement = rank, size, lambda _: None
        found.update(
            split.tokenize("".join(shards.own_blocks(files, TextReader("utf-8"), split, ranks)))
        )
    assert found == Counter(split.tokenize("\n".join(texts)))


@given(st.floats(1e-6, 50), st.integers(1, 64))
def test_a_merge_moves_a_row_as_far_as_one_rank_with_all_the_pull(pull, ranks):
    each = 1 - np.exp(-pull / ranks)
    weight = merge_weights(np.array(pull), np.array(ranks))
    assert weight * ranks * each == pytest.approx(1 - np.exp(-pull), rel=1e-6)
    assert 1 / ranks - 1e-9 <= weight <= 1 + 1e-9


def test_a_merge_pulls_back_the_inputs_mean_most_where_the_outputs_leave_it_loose():
    rng = np.random.default_rng(0)
    inputs, outputs = rng.normal(0, 0.05, (2, 1024, 20)).astype(np.float32)
    inputs[:, :2] += 1
    outputs[:, 0] -= 1
    drift, effort = Drift.of(np, inputs, outputs), np.full((1024, 1), 100, np.float32)
    pulled = drift.undone(inputs, effort, push=np.float32(0.01))
    held, loose, *_ = pulled.mean(axis=0)
    assert 0.85 < held < 1 and 0.3 < loose < 0.5
    np.testing.assert_allclose(pulled[:, 2:], inputs[:, 2:], atol=0.01)
    assert np.array_equal(drift.undone(inputs, effort, push=np.float32(0)), inputs)
