"""Texts, lines and prompts as ids, with as much of their spacing as a lexicon keeps."""

from collections.abc import Iterable, Iterator

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.errors import InputError
from xpnlp.lm.settings import Settings
from xpnlp.runtime.progress import Watcher, unwatched
from xpnlp.text import running
from xpnlp.text.lexicon import Lexicon, learn_lexicon
from xpnlp.text.running import Spool, Text, files_in, read_parts, spaced_parts, tidy_parts
from xpnlp.text.scripts import refuse_unsegmented
from xpnlp.text.spill import SpilledIds
from xpnlp.text.tables import Column
from xpnlp.textmodel.job import Job
from xpnlp.textmodel.recipe import Options

_BLOCK_IDS = 1 << 18  # Spilled at once.
_BLOCK_CHARACTERS = 1 << 18  # Of a verbatim text, encoded at once.


def learn_ids(text: Text, asked: Settings, given: Options, job: Job) -> tuple[Lexicon, HostArray]:
    """Return a new lexicon for a text, and its ids. `given` are the user's own among `asked`."""
    keeps = keeps_spacing(asked, given, job)
    parts = (spaced_parts if keeps else tidy_parts)(text, job.encoding, job.column)
    if asked.tokenizer == "whitespace" and not given.get("tokenizer"):
        parts = refuse_unsegmented(parts)
    with Spool(parts) as spool:
        if not spool.characters:
            raise InputError("the training text is empty")
        lexicon = learn_lexicon(spool, spool.characters, asked.tokenizer, asked.max_vocab, keeps)
        return lexicon, _spilled(_encode_parts(lexicon, spool), job.watch)


def keeps_spacing(asked: Settings, given: Options, job: Job) -> bool:
    """Whether a new model keeps spacing. By default, a run that began without it is resumed so."""
    earlier, is_default = job.earlier_identity(), given.get("keep_spacing") is None
    if asked.keep_spacing and is_default and earlier and not earlier.get("keep_spacing"):
        job.say("read", "dropping spacing, as the earlier run did; --keep-spacing keeps it")
        return False
    return asked.keep_spacing


def read_ids(
    lexicon: Lexicon, text: Text, encoding: str, column: Column | None, watch: Watcher = unwatched
) -> HostArray:
    """Return a text as one stream of ids, without the `end` that comes before it."""
    return _spilled(_encode_text(lexicon, text, encoding, column), watch)


def ids_to_score(lexicon: Lexicon, text: Text, encoding: str, column: Column | None) -> HostArray:
    """Return `read_ids` of a text, or refuse it if it is empty."""
    ids = read_ids(lexicon, text, encoding, column)
    if not len(ids):
        raise InputError("the text to score is empty")
    return ids


def encode_line(lexicon: Lexicon, line: str) -> list[int]:
    """Return the ids that a line's score counts. A verbatim lexicon has none for its end."""
    if lexicon.is_verbatim:
        return lexicon.encode(running.verbatim(line).removesuffix("\n"))
    pieces = _encode_text(lexicon, iter([line]), "utf-8", None)
    return [id_ for piece in pieces for id_ in piece] or [lexicon.end]


def encode_prompt(lexicon: Lexicon, prompt: str) -> list[int]:
    """Return the ids that a model reads before it writes. There is at least one."""
    if lexicon.is_verbatim:
        return lexicon.encode(prompt) or [lexicon.end]
    if lexicon.keeps_spacing:
        *lines, last_line = map(running.spaced, prompt.split("\n"))
        lines = [line.rstrip() for line in lines]
    else:
        *lines, last_line = map(running.tidy, prompt.split("\n"))
        lines = list(filter(None, lines))
        if last_line and prompt[-1].isspace():
            last_line += " "
    pieces = _encode_parts(lexicon, [*(line + "\n" for line in lines), last_line])
    return [lexicon.end, *(id_ for piece in pieces for id_ in piece)]


def _encode_text(
    lexicon: Lexicon, text: Text, encoding: str, column: Column | None
) -> Iterator[list[int]]:
    if not lexicon.is_verbatim:
        read = spaced_parts if lexicon.keeps_spacing else tidy_parts
        yield from _encode_parts(lexicon, read(text, encoding, column))
        return
    files = files_in(text)
    for number, document in enumerate([text] if files is None else files):
        if number > 0:
            yield [lexicon.end]
        yield from map(lexicon.encode, _verbatim_blocks(read_parts(document, encoding, column)))


def _encode_parts(lexicon: Lexicon, parts: Iterable[str]) -> Iterator[list[int]]:
    for part in parts:
        if part.endswith("\n"):
            yield [*lexicon.encode(part[:-1]), lexicon.end]
        else:  # The token that comes next will carry the last space.
            yield lexicon.encode(part.removesuffix(" ") if lexicon.adds_space else part)


def _verbatim_blocks(parts: Iterable[str]) -> Iterator[str]:
    """A text in blocks that end where a space starts, since no token reaches over such a place."""
    waiting: list[str] = []
    size = 0
    for part in parts:
        waiting.append(running.verbatim(part))
        size += len(part)
        if size >= _BLOCK_CHARACTERS:
            text = "".join(waiting)
            block = text.rstrip() or text
            yield block
            waiting, size = [text[len(block) :]], 0
    yield "".join(waiting)


def _spilled(pieces: Iterable[list[int]], watch: Watcher) -> HostArray:
    def blocks() -> Iterator[HostArray]:
        ids: list[int] = []
        for piece in pieces:
            ids += piece
            if len(ids) >= _BLOCK_IDS:
                yield np.array(ids, dtype=np.int32)
                ids = []
        yield np.array(ids, dtype=np.int32)

    return SpilledIds(blocks(), watch).mapped()
