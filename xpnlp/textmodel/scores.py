"""What `score` gives for a line, from a language model or a translator."""

from math import fsum
from typing import TypeAlias

TokenScores: TypeAlias = list[tuple[str, float]]  # Each token, and its natural log-probability.


def total_of(tokens: TokenScores) -> float:
    """Return the log-probability of a whole line."""
    return fsum(log_p for _, log_p in tokens)
