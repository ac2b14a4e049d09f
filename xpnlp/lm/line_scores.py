"""The log-probability of each line on its own, and of each of its tokens."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from xpnlp.backend import HostArray, to_host
from xpnlp.lm.reading import encode_line
from xpnlp.lm.scoring import BATCH_TOKENS, read_on
from xpnlp.lm.streams import as_columns
from xpnlp.ops.graphs import Graphs
from xpnlp.ops.padding import padded_size, padded_to
from xpnlp.text.lexicon import Lexicon
from xpnlp.textmodel.scores import TokenScores

_BLOCK_TOKENS = 1 << 16  # Lines are sorted by length within so many, which bounds the memory.
_SHORTEST = 0.8  # A batch's shortest line, as a share of its longest.


def blocks_of(lexicon: Lexicon, lines: Iterable[str]) -> Iterator[list[list[int]]]:
    """Yield the ids of each line, in blocks of a bounded size."""
    block, size = [], 0
    for line in lines:
        block.append(encode_line(lexicon, line))
        size += len(block[-1]) + 1
        if size >= _BLOCK_TOKENS:
            yield block
            block, size = [], 0
    if block:
        yield block


def score_block(
    network: Any, lexicon: Lexicon, lines: list[list[int]], graphs: Graphs
) -> list[TokenScores]:
    """Return the scores of each line's ids, which follow an `end` and nothing else."""
    scores: list[TokenScores] = [[] for _ in lines]
    for batch in _batches(network, list(map(len, lines))):
        losses = _losses(network, lexicon.end, [lines[number] for number in batch], graphs)
        for number, column in zip(batch, losses.T, strict=False):
            tokens = [lexicon.tokens[id_] for id_ in lines[number]]
            scores[number] = list(zip(tokens, (-column).tolist(), strict=False))
    return scores


def _batches(network: Any, lengths: list[int]) -> Iterator[list[int]]:
    """The numbers of the lines that have tokens, in groups of about one length."""
    waiting = [number for number, length in enumerate(lengths) if length]
    waiting.sort(key=lambda number: lengths[number])
    while waiting:
        batch = [waiting.pop()]
        longest = lengths[batch[0]]
        width = BATCH_TOKENS // network.steps_at_once(longest)
        # Beyond the context, padding would push a line's own tokens out of it.
        shortest = longest if longest > network.context else _SHORTEST * longest
        while waiting and len(batch) < width and lengths[waiting[-1]] >= shortest:
            batch.append(waiting.pop())
        yield batch


def _losses(network: Any, end: int, lines: list[list[int]], graphs: Graphs) -> HostArray:
    """The loss of each id, with a column for each line, and padding after both."""
    xp, longest = network.xp, len(lines[0])
    length = max(min(padded_size(xp, longest), network.context), longest)
    width, steps = padded_size(xp, len(lines)), network.steps_at_once(length)
    ids = as_columns([[end, *line] for line in lines], width, end)
    ids = padded_to(ids, (length + 1, width), end)
    inputs, targets, parts, state = ids[:-1], ids[1:], [], None
    for start in range(0, length, steps):
        part = slice(start, start + steps)
        losses, state = graphs.run(read_on, state, network, inputs[part], targets[part])
        parts.append(to_host(losses))
    return np.concatenate(parts)
