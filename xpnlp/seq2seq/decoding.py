"""Keeping track of which source each hypothesis reads, so that no encoder state is ever copied."""

from typing import NamedTuple

import numpy as np

from xpnlp import nn
from xpnlp.backend import HostArray, Namespace
from xpnlp.ops.padding import padded_sequences, padded_size
from xpnlp.ops.sequences import of_one_length, trusted


class SourceRows(NamedTuple):
    """The encoder's rows for each sentence that is not done, and the hypotheses that read them.

    All is on the host. For a GPU, the tables keep one size while sentences end, as a graph needs.
    """

    sentences: nn.Sequences
    width: int  # Hypotheses for each sentence.
    layout: nn.Layout  # From a row for each hypothesis, to its sentence's rows.

    @classmethod
    def of(
        cls, xp: Namespace, sentences: nn.Sequences, width: int, planned: tuple[int, int]
    ) -> "SourceRows":
        """Give each sentence `width` hypotheses. A GPU pads to the `planned` (count, width)."""
        count, longest = sentences.rows.shape
        room = padded_size(xp, count, planned[0])
        queries = of_one_length(count, width)
        queries = padded_sequences(queries, room, padded_size(xp, width, planned[1]))
        keys = padded_sequences(sentences, room, padded_size(xp, longest))
        return cls(sentences, width, nn.Layout(queries, keys))

    @property
    def room(self) -> int:
        """The rows of a step: the hypotheses, and then any padding."""
        return self.layout.queries.rows.size

    def select(self, xp: Namespace, parents: HostArray) -> "SourceRows":
        """Keep the sentences of `parents`, (sentences, width): the hypotheses that go on."""
        rows, counts = self.sentences
        if parents.shape == (len(counts), self.width):  # Sentences keep their order.
            return self
        kept = parents[:, 0] // self.width
        sentences = trusted(np, rows[kept], counts[kept])
        return self.of(xp, sentences, parents.shape[1], planned=self.layout.queries.rows.shape)
