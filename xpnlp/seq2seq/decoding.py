"""Keeping track of which source each hypothesis reads, so that no encoder state is ever copied."""

from typing import NamedTuple

from xpnlp import nn
from xpnlp.backend import HostArray, Namespace


def query_groups(xp: Namespace, count: int, width: int) -> nn.Sequences:
    rows = xp.arange(count * width, dtype=xp.int32).reshape(count, width)
    return nn.Sequences(rows, xp.full(count, width, dtype=xp.int32))


class Sources(NamedTuple):
    sequences: nn.Sequences  # On the host: the encoder's rows for each sentence that is not done.
    width: int = 1  # Hypotheses for each.

    def select(self, parents: HostArray) -> "Sources":
        sentences = parents[:, 0] // self.width
        return Sources(nn.Sequences(*(x[sentences] for x in self.sequences)), parents.shape[1])

    def layout(self, xp: Namespace) -> nn.Layout:
        keys = nn.Sequences(*map(xp.asarray, self.sequences))
        return nn.Layout(query_groups(xp, len(keys.counts), self.width), keys)
