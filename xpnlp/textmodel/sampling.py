"""Drawing the next token of each text from its row of scores."""

from collections.abc import Sequence
from math import inf

import numpy as np

from xpnlp.backend import Array
from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.nn.layer import Rng
from xpnlp.ops.draws import NO_TOKEN, Draw, Odds, draw_tokens


class Sampler:
    """Draws tokens by the softmax of their scores over `temperature`; at 0, takes the best.

    `repetition_penalty` applies first, then `top_k`, and `top_p` to what that leaves.
    """

    def __init__(
        self,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float = 1.0,
        seed: int | None = None,
    ) -> None:
        temperature = checked_number("temperature", temperature, float, 0, inf)
        self.temperature = temperature if temperature >= 1e-30 else 0.0
        self.top_k = None if top_k is None else checked_number("top_k", top_k, int, 1, inf)
        self.top_p = 1.0 if top_p is None else checked_number("top_p", top_p, float, 0, 1)
        self.penalty = checked_number("repetition_penalty", repetition_penalty, float, 0.001, 1000)
        seed = None if seed is None else checked_number("seed", seed, int, 0, inf)
        self._bits = np.random.PCG64(seed)

    def generator(self, number: int) -> Rng:
        """Return the random generator of one text, whose draws then depend on no other text."""
        return np.random.Generator(self._bits.jumped(number))

    def draw(self, scores: Array, draws: Sequence[Draw]) -> list[int]:
        """Return the id of a token that is not banned for each row of (texts, vocabulary)."""
        words = scores.shape[1]
        odds = Odds(self.penalty, self.temperature, min(self.top_k or words, words), self.top_p)
        tokens = draw_tokens(scores, odds, draws)
        if NO_TOKEN in tokens:
            raise InputError("every token is banned")
        return tokens
