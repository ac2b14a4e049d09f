"""Turning the words of a text into ids, which only the CPU does."""

from xpnlp.kernels.cpu.word_table import Scanned, Tallied, WordTable, new_words_beyond_ascii
from xpnlp.kernels.windows import SENTENCE_END

__all__ = ["SENTENCE_END", "Scanned", "Tallied", "WordTable", "new_words_beyond_ascii"]
