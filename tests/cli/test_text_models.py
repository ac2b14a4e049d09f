import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests import tiny_gpt2
from tests.helpers import spelling_pairs

TINY = "--embedding-size 16 --hidden-size 16 --layers 1 --epochs 2"
TRANSLATOR = Path(__file__).parent.parent / "data" / "translator-lstm-v1.xpnlp"


def test_a_language_model(xpnlp):
    status, out = xpnlp(f"lm train corpus.txt -o m {TINY} --no-tied --cell gru --log log --json")
    assert (status, json.loads(out)["vocabulary"], len(Path("log").read_text().split("\n"))) == (
        0,
        22,
        3,
    )
    result = json.loads(xpnlp("lm eval m corpus.txt --dynamic --json")[1])
    assert result["tokens"] == 3300 and max(result["perplexity"], result["dynamic_perplexity"]) < 22
    assert xpnlp("lm eval m corpus.txt")[1].startswith(f"perplexity  {result['perplexity']:.2f}")
    words = xpnlp("lm generate m a0 --length 50 --ban a1 --ban b1 --top-p 0.99 --seed 1")[1].split()
    assert words[0] == "a0" and len(words) > 30 and not {"a1", "b1"} & set(words)


def test_a_gpt2_folder_scores_writes_and_is_exported(xpnlp):
    tiny_gpt2.write(Path("gpt"))
    Path("lines").write_text("the cat\n\nin a\n")
    assert not xpnlp("lm export gpt copy")[0]
    scores = json.loads(xpnlp("lm score copy lines --per-token --json")[1])
    assert [len(line["tokens"]) for line in scores] == [6, 0, 2]
    assert xpnlp("lm score gpt lines")[1].split() == [f"{x['log_probability']:.4f}" for x in scores]
    assert json.loads(xpnlp("lm eval gpt lines --json")[1])["tokens"] == 11
    command = "lm generate gpt the --length 300 --temperature 9 --seed 1"
    text = json.loads(xpnlp(f"{command} --json")[1])["text"]
    assert xpnlp(command)[1] == text + "\n"
    texts = json.loads(xpnlp(rf"{command} in --samples 2 --stop \n --stop \t --json")[1])["texts"]
    assert [each[:2] for each in texts] == ["th", "th", "in", "in"]
    assert texts[0] == text.replace("\t", "\n").partition("\n")[0] != text


def test_a_time_budget_and_resuming(xpnlp):
    command = f"lm train corpus.txt -o m {TINY}"
    assert "--resume goes on" in xpnlp(f"{command} --max-minutes 0.000001")[1]
    assert "holds an unfinished run" in xpnlp(command)[0]
    assert "lr was" in xpnlp(f"{command} --resume --lr 0.1")[0]
    finished = xpnlp(f"{command} --resume --json")[1]
    stamp = Path("m").stat().st_mtime_ns
    assert (
        json.loads(xpnlp(f"{command} --resume --json")[1])["step"] == json.loads(finished)["step"]
    )
    assert Path("m").stat().st_mtime_ns == stamp
    xpnlp(f"{command} --max-minutes 0.000001")
    Path("corpus.txt").write_text(Path("corpus.txt").read_text() + "a0\n")
    assert "the text was" in xpnlp(f"{command} --resume")[0]


def test_more_epochs_never_replace_the_model_that_they_start_from(xpnlp):
    xpnlp(f"lm train corpus.txt -o m {TINY}")
    before = Path("m").read_bytes()
    assert "m is an input" in xpnlp("lm train corpus.txt --from m -o m --overwrite")[0]
    assert "layers cannot be set" in xpnlp("lm train corpus.txt --from m -o n --layers 2")[0]
    out = xpnlp("lm train corpus.txt --from m -o n --epochs 1 --accumulate 2")[1]
    assert out.startswith("Started at epoch 0") and "Best at epoch 1" in out
    assert Path("m").read_bytes() == before


@pytest.mark.filterwarnings("ignore:.*did not end")
def test_a_translator(xpnlp):
    for name, side in zip("st", zip(*spelling_pairs(60), strict=True), strict=True):
        Path(name).write_text("\n".join(side), encoding="utf-8")
    assert xpnlp(f"seq2seq train s t -o m --valid s --valid-target t {TINY}")[1].endswith(
        "Saved m\n"
    )
    assert xpnlp("seq2seq translate m s --beam 2")[1].count("\n") == 60
    assert json.loads(xpnlp(f"seq2seq eval {TRANSLATOR} s t --json")[1])["exact_match"] > 0.8
    assert "version:" in xpnlp(f"seq2seq eval {TRANSLATOR} s t")[1]
    assert "not 'language model'" in xpnlp("lm eval m s")[0]


def test_the_heat_map(xpnlp):
    Path("pairs").write_text("$a$\t<b>\nab\tba\nb\tb\n")
    xpnlp(f"seq2seq train pairs -o m --preset book-attention {TINY}")
    result = json.loads(xpnlp("seq2seq attention m $a$ -o map.svg --json")[1])
    assert result["source"] == ["$", "a", "$", "<eos>"] and Path("map.svg").exists()
    xpnlp(f"seq2seq train pairs -o m --preset book {TINY}")
    assert "has no attention" in xpnlp("seq2seq attention m a -o map.svg")[0]


def test_a_language_model_reads_a_pipe():
    model = TRANSLATOR.with_name("lm-lstm-v1.xpnlp")
    command = [sys.executable, "-m", "xpnlp", "lm", "eval", model, "-", "--json"]
    run = subprocess.run(command, input=b"A dog ran home!\n", capture_output=True, check=True)
    assert json.loads(run.stdout)["tokens"] == 6


def test_a_pipe_is_answered_line_by_line():
    command = [sys.executable, "-m", "xpnlp", "seq2seq", "translate", TRANSLATOR, "--batch-size=1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **pipes) as child:
        for line, expected in ("two five one", "二 五 一"), ("", ""), ("four", "四"):
            print(line, file=child.stdin, flush=True)
            assert child.stdout.readline() == expected + "\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lm train corpus.txt -o corpus.txt", "is an input"),
        ("lm train . -o m", "inside the folder of the text"),
        ("lm train corpus.txt -o no/m", "cannot write"),
        ("lm train none.txt -o m", "no such file"),
        ("lm eval corpus.txt corpus.txt", "not in xpnlp's native format"),
        ("seq2seq train corpus.txt -o m", "line 1: there is no tab"),
        ("seq2seq train corpus.txt corpus.txt -o m --peeky", "peeky has no effect"),
    ],
)
def test_a_mistake_gives_one_line(xpnlp, line, message):
    status, out = xpnlp(line)
    assert message in status and not out and not Path("m").exists()


def test_columns_hold_for_a_table_to_validate_on_but_plain_text_is_read_as_it_is(xpnlp):
    pairs = spelling_pairs(30)
    rows = "".join(f"{number},{zh},{en}\n" for number, (en, zh) in enumerate(pairs))
    Path("p.csv").write_text("id,zh,en\n" + rows, encoding="utf-8")
    Path("other.csv").write_text("id,fr,de\n" + rows, encoding="utf-8")
    for name, side in zip("st", zip(*pairs, strict=True), strict=True):
        Path(name).write_text("\n".join(side), encoding="utf-8")
    for train, plain in {
        f"lm train p.csv -o lm {TINY} --json --column en": "s",
        f"seq2seq train p.csv -o mt {TINY} --json --column en --column zh": "s --valid-target t",
    }.items():
        results = [json.loads(xpnlp(f"{train} --valid {valid}")[1]) for valid in ("p.csv", plain)]
        assert results[0]["valid_loss"] == results[1]["valid_loss"]
        assert "has no column 'en'" in xpnlp(f"{train} --valid other.csv")[0]
    translate = f"seq2seq translate {TRANSLATOR}"
    assert xpnlp(f"{translate} p.csv --column en") == xpnlp(f"{translate} s")
