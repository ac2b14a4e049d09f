import pytest
from hypothesis import given
from hypothesis import strategies as st

from xpnlp.text.running import tidy
from xpnlp.text.sentences import (
    ends_with_stop,
    join_sentences,
    learn_abbreviations,
    split_sentences,
)

# A bar marks each cut.
TEXTS = [
    "It rained.| Did it stop?| No!| 4 people left.",
    "Dr. He met Mrs. J. K. Bell, e.g. at St. Paul's, in the U.S. Army.| So did I.| Then we left.",
    "It costs 3.50 (approx. Ten times more? Yes) on p. 7, see Fig. 2.| She is 25.| Tom is not.",
    "We sell tea etc.| The shop opens at 9 a.m. on Monday.| I said no.| Tom agreed.",
    "See https://example.org/a.b?c=D.E or write to a.b@example.org.| Thanks.| https://example.org",
    '"Is it far?" he asked.| "Is it?" Ann asked.| "No."| "Good.| Let us walk."| (It was.)| Fine.',
    "Well... maybe.| Wait . . .| No.| **Bold.**| Great!| 😀",
    "I am 25.| Ms. Bell took 30 ms.| That was quick.",
    "1. Open the door.| 2. Walk in.",
    "Am 3. Mai kam sein 30. Gast, z. B. Nr. 8 bzw. Herr Ott.| Er rief: „Halt!“| Es war 1990.| Gut.",
    "Sie wohnt in der Bergstr. 5.| Es war 3. Oktober.| Wir warten bis 5.| Dann gehen wir.",
    "a man sits .| mr. bell sees a dept. engine on 3. mai .| is it red ?| well ... yes .",
    "it says &quot; go home . &quot;| &quot; stop ! &quot; is on a sign .| two dogs run .",
    "hello there.| how are you?| ask dr. bell.",
    "下雨了。|你带伞了吗？！|他说：“带了。|走吧。”|我们走了……真好。",
    "“远吗？”他问。|“不远。”|「好！」|《走吧！朋友》卖3.5元。",
    '"你好吗?"| "很好。"|你呢?|见https://example.org/中文?页=2。|好',
    "别动.|别等.",
    "汤姆.杰克逊来了。|好。",
    "der hund nr . 8 führt .| er rennt .",
    "他 说 ： “ 好 。 ”| 我 笑 了 。| “ 走 ！ ”",
    "「行こう。」と言った。|雨だ。",
    "Это дом.| Он стоит на ул. Мира.| यह घर है।| वह बड़ा है।",
]


@pytest.mark.parametrize("text", TEXTS)
def test_it_cuts_between_sentences_and_nowhere_else(text):
    expected = [sentence.strip() for sentence in text.split("|")]
    assert split_sentences(text.replace("|", ""), ["ул"]) == expected


@given(st.lists(st.sampled_from([*' .!?。"“”()…3a中', "Mr", "The", "&quot;", "://"]), max_size=30))
def test_nothing_is_lost_and_no_sentence_is_blank(pieces):
    line = tidy("".join(pieces))
    sentences = split_sentences(line)
    assert "".join(sentences).replace(" ", "") == line.replace(" ", "")
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)


@pytest.mark.parametrize(
    "text",
    ["One. |Two.", "好。|走。", "“好！”|走。", "好?|走。", "好 。 |走 。", "好 |走", "a.org |走。"],
)
def test_only_unspaced_sentences_are_joined_without_a_space(text):
    first, second = text.split("|")
    assert join_sentences(first.strip(), second) == first + second


def test_stops_and_abbreviations_are_found():
    assert all(map(ends_with_stop, ["Go.", "“走！”", "go . &quot;", "है।"]))
    assert not any(map(ends_with_stop, ["", "3.5", "Sep. 27, 1994"]))
    lines = ["La Sra. Paz come.", "Vi a la sra. Luz.", "Sí. Come.", "Sí. Bebe.", "Dijo que sí."]
    assert learn_abbreviations(lines) == {"sra"}
