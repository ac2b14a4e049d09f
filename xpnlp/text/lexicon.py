"""Text to ids and back, by words, subwords or characters."""

import io
import re
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, repeat
from math import inf
from typing import Any

import numpy as np
import regex

from xpnlp.backend import HostArray
from xpnlp.checks import check_choice
from xpnlp.errors import InputError
from xpnlp.io import storage
from xpnlp.ops.words import SENTENCE_END
from xpnlp.text import tokenizers
from xpnlp.text.running import LONGEST_PART, sample_of
from xpnlp.text.scripts import is_mostly_han, refuse_unsegmented, unsegmented_share
from xpnlp.text.tokenizers import RULES, get_tokenizer

END, UNKNOWN = SENTENCE_END, 1  # END closes every line.
SPECIALS = ["<eos>", "<unk>"]
BROKEN = "\ufffd"  # What a verbatim lexicon spells part of a character as.

TOKENIZERS = ("auto", "subwords", *tokenizers.TOKENIZERS)
MAX_LISTED = 50_000

_RULES_TENSOR = "tokenizer_rules"
_MAX_SUBWORDS = 16_000
_BYTE_PIECES = 256
_SLICE = 2000  # SentencePiece leaves long lines out of its training.
SPACE_MARK, _UNKNOWN_MARK = "▁", "▅"  # SentencePiece's own.
_NOT_TEXT = regex.compile(r"[\p{Cc}\p{Cn}\p{Zl}\p{Zp}\ufffd]")
NOT_SPACED_TEXT = regex.compile(f"(?!\t){_NOT_TEXT.pattern}")
_SPARE_SPACES = re.compile("( +)(?= |$)")


class Lexicon:
    """A list of tokens, and the tokenizer that finds them in text made by `running.tidy`."""

    end: int = END  # Comes before a text's first token, and closes each line.
    unknown: int | None = UNKNOWN
    # A verbatim lexicon, such as GPT-2's, encodes any text as it is. Line breaks are tokens like
    # the others, and `end` closes only a whole text.
    is_verbatim = False
    # Whether its lines come from `running.spaced` instead, and blank ones count too.
    keeps_spacing = False
    space_comes_last = False  # Whether a word carries the space after it, not the one before.

    def __init__(self, tokenizer: str, tokens: Sequence[str], rules: int = RULES) -> None:
        self.tokenizer, self.tokens, self.rules = tokenizer, list(tokens), rules
        self.ids = {token: id_ for id_, token in enumerate(tokens)}
        if rules > 1 and self.ids[SPECIALS[END]] == END:
            del self.ids[SPECIALS[END]]  # In a text, "<eos>" is a word like any other.

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def adds_space(self) -> bool:
        """Whether a line is read with a space before it, since tokens carry the one before them."""
        return not self.is_verbatim and self.tokenizer not in ("chars", "jieba")

    def encode(self, text: str) -> list[int]:
        """The ids of one line, without END."""
        tokens = _splitter(self.tokenizer, self.rules, self.keeps_spacing)(text)
        return list(map(self.ids.get, tokens, repeat(UNKNOWN)))

    def count_unknown(self, ids: Sequence[int] | HostArray) -> int:
        """How many of some ids are the unknown token."""
        return 0 if self.unknown is None else int(np.count_nonzero(np.equal(ids, self.unknown)))

    def spell(self, ids: Sequence[int]) -> str:
        """The text of ids without END, with the space that would part it from earlier text."""
        if self.tokenizer == "whitespace":
            return "".join(" " + self.tokens[id_] for id_ in ids)
        unknown = " " + SPECIALS[UNKNOWN] if self.tokenizer == "words" else SPECIALS[UNKNOWN]
        return "".join(unknown if id_ == UNKNOWN else self.tokens[id_] for id_ in ids)

    def decode(self, ids: Sequence[int]) -> str:
        """The text of ids as one line, with single spaces and none at its ends."""
        return " ".join(self.spell(ids).split())

    def labels(self, ids: Sequence[int]) -> list[str]:
        """Each token as a picture shows it."""
        return [self.tokens[id_].strip() or " " for id_ in ids]

    def to_tensors(self) -> dict[str, HostArray]:
        """What `from_tensors` needs, beside the tokenizer's name."""
        return self._token_tensors() | {_RULES_TENSOR: np.array([self.rules], dtype=np.int64)}

    def _token_tensors(self) -> dict[str, HostArray]:
        return storage.pack_keys(self.tokens)


class Subwords(Lexicon):
    """SentencePiece's byte-pair encoding. It spells a new character in bytes."""

    def __init__(self, model: bytes, rules: int = RULES) -> None:
        from sentencepiece import SentencePieceProcessor

        self.model, self.processor = model, SentencePieceProcessor(model_proto=model)
        pieces = self.processor.id_to_piece(list(range(len(self.processor))))
        super().__init__("subwords", [piece.replace(SPACE_MARK, " ") for piece in pieces], rules)
        byte_ids = [self.ids[f"<0x{byte:02X}>"] for byte in range(_BYTE_PIECES)]
        self._byte_of = {id_: byte for byte, id_ in enumerate(byte_ids)}
        self._space_mark_ids = [byte_ids[byte] for byte in SPACE_MARK.encode()]

    def encode(self, text: str) -> list[int]:
        """The ids of one line, without END. None is UNKNOWN."""
        if not text:
            return []
        if not self.keeps_spacing:
            return self._encode_piece(" " + text.rstrip())
        return list(chain.from_iterable(map(self._encode_piece, _apart_from_spaces(" " + text))))

    def _encode_piece(self, text: str) -> list[int]:
        # SentencePiece would take its mark in a text for a space, so that goes as bytes.
        first, *others = text.split(SPACE_MARK) if self.rules > 1 else [text]
        ids = self.processor.encode(first)
        for part in others:
            ids += self._space_mark_ids + self.processor.encode(part)
        return ids

    def spell(self, ids: Sequence[int]) -> str:
        """The text of ids, without the bytes that spell a broken or a control character."""
        parts, not_text = [], NOT_SPACED_TEXT if self.keeps_spacing else _NOT_TEXT
        for is_bytes, run in groupby(ids, self._byte_of.__contains__):
            if is_bytes:
                characters = bytes(self._byte_of[id_] for id_ in run).decode(errors="ignore")
                parts.append(not_text.sub("", characters))
            else:
                parts.append(self.processor.decode(list(run)))
        return "".join(parts)

    def _token_tensors(self) -> dict[str, HostArray]:
        return {"sentencepiece": np.frombuffer(self.model, dtype=np.uint8)}


def _apart_from_spaces(text: str) -> Iterator[str]:
    """Runs of spaces, and the text between them.

    A word keeps the one space before it, so it is the same token however far it is indented.
    """
    return filter(None, _SPARE_SPACES.split(text))


def _splitter(tokenizer: str, rules: int, keeps_spacing: bool) -> tokenizers.Split:
    """The function that cuts a line. Only `words` needs help to keep a run of spaces."""
    split = get_tokenizer(tokenizer, rules).split
    if not (keeps_spacing and tokenizer == "words"):
        return split

    def split_with_spaces(line: str) -> list[str]:
        tokens = []
        for piece in _apart_from_spaces(" " + line):
            tokens += split(piece[1:]) if piece.strip(" ") else [piece]
        return tokens if line else []

    return split_with_spaces


def warn_of_unknowns(unknown: int, total: int, where: str) -> None:
    """Give the share of unknown tokens in a warning, if there are any."""
    if unknown:
        message = (
            f"{unknown:,} of the {total:,} tokens of {where} ({unknown / total:.1%}) are unknown"
        )
        warnings.warn(message, stacklevel=3)


def from_tensors(tokenizer: str, tensors: Mapping[str, HostArray]) -> Lexicon:
    """The lexicon that `Lexicon.to_tensors` saved, with the rules that it had then."""
    rules = int(tensors[_RULES_TENSOR][0]) if _RULES_TENSOR in tensors else 1
    get_tokenizer(None, rules)  # Refuses the rules of a newer xpnlp.
    if tokenizer == "subwords":
        return Subwords(tensors["sentencepiece"].tobytes(), rules)
    return Lexicon(tokenizer, list(map(str, storage.unpack_keys(tensors))), rules)


def check_segmented(parts: Iterable[str], tokenizer: str) -> None:
    """Refuse a text in which `words` would find whole clauses."""
    if tokenizer == "words":
        deque(refuse_unsegmented(get_tokenizer(tokenizer).blocks(parts), tokenizer), maxlen=0)


def learn_lexicon(
    parts: Iterable[str],
    characters: int,
    tokenizer: str,
    max_vocab: int | None,
    keeps_spacing: bool = False,
) -> Lexicon:
    """The lexicon of a text of so many characters, whose parts can be read many times."""
    check_choice("tokenizer", tokenizer, TOKENIZERS)
    if tokenizer in ("auto", "subwords"):
        sample = sample_of(parts, characters)
        tokenizer = _choose_tokenizer(sample, max_vocab) if tokenizer == "auto" else tokenizer
    lexicon: Lexicon
    if tokenizer == "subwords":
        wanted = min(characters // 600, _MAX_SUBWORDS)
        lexicon = _learn_subwords(sample, max_vocab, wanted, keeps_spacing)
    else:
        tokens = _list_tokens(parts, tokenizer, keeps_spacing)
        lexicon = Lexicon(tokenizer, [*SPECIALS, *tokens][: max_vocab or MAX_LISTED])
    lexicon.keeps_spacing = keeps_spacing
    return lexicon


def _list_tokens(parts: Iterable[str], tokenizer: str, keeps_spacing: bool) -> list[str]:
    """The tokens of a text, from the most frequent."""
    check_segmented(parts, tokenizer)
    lines = (part.rstrip("\n") for part in parts)
    counts = Counter(chain.from_iterable(map(_splitter(tokenizer, RULES, keeps_spacing), lines)))
    if max(map(len, counts), default=0) >= LONGEST_PART:
        raise InputError(
            f"a token has over {LONGEST_PART - 1:,} characters, which is the limit; for text "
            "without spaces, use --tokenizer chars"
        )
    # Where we cut the words, those seen once stay unknown, so that the model learns to expect some.
    least = 2 if tokenizer in ("words", "jieba") else 1
    del counts[SPECIALS[UNKNOWN]]  # A prepared corpus marks its unknown words so.
    return [token for token, count in counts.most_common() if count >= least]


def _choose_tokenizer(sample: list[str], max_vocab: int | None) -> str:
    text = " ".join(sample)
    if is_mostly_han(text):
        return "chars"
    if unsegmented_share(text) > 1 / 4:
        return "subwords"
    # The share of words seen once is about the share of new text that a word list would not know.
    counts = Counter(text.split())
    is_closed = sum(count == 1 for count in counts.values()) < counts.total() / 200
    fits = len(counts.keys() | SPECIALS) <= (max_vocab or MAX_LISTED)
    return "whitespace" if is_closed and fits and not _has_layout(sample) else "subwords"


def _has_layout(sample: list[str]) -> bool:
    """Whether `whitespace` would lose the spacing of over 1% of the lines.

    A margin that all lines share, as in the Penn Treebank, says nothing.
    """
    lines = list(filter(None, sample))
    margins = Counter(line.removesuffix(line.lstrip()) for line in lines)
    margin = max(margins, key=margins.__getitem__, default="")
    return sum(line != margin + " ".join(line.split()) for line in lines) > len(lines) / 100


def _learn_subwords(
    sample: list[str], max_vocab: int | None, wanted: int, keeps_spacing: bool
) -> Subwords:
    from sentencepiece import SentencePieceTrainer

    # It would leave out a line with this mark. Bytes spell it instead.
    sample = [line.replace(_UNKNOWN_MARK, " ") for line in sample]
    least = len(set(chain(" ", *sample))) + _BYTE_PIECES + len(SPECIALS)
    if max_vocab is not None and max_vocab < least:
        raise InputError(f"max_vocab is {max_vocab}, but this text's subwords need {least} or more")
    slices = (" " + line[at : at + _SLICE] for line in sample for at in range(0, len(line), _SLICE))
    model = io.BytesIO()
    spacing: dict[str, Any] = {}
    if keeps_spacing:
        slices = (piece for text in slices for piece in _apart_from_spaces(text))
        spacing = {"allow_whitespace_only_pieces": True}
    SentencePieceTrainer.train(
        sentence_iterator=slices,
        model_writer=model,
        model_type="bpe",
        vocab_size=min(max(wanted, least + max(wanted // 2, 100)), max_vocab or inf),
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        max_sentence_length=5 * _SLICE,
        eos_id=END,
        unk_id=UNKNOWN,
        bos_id=-1,
        eos_piece=SPECIALS[END],
        num_threads=1,
        minloglevel=2,
        **spacing,
    )
    return Subwords(model.getvalue())
