"""How close translations are to their references."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xpnlp.checks import check_choice
from xpnlp.errors import import_extra
from xpnlp.text.tokenizers import is_chinese

BLEU_TOKENIZERS = ("auto", "13a", "zh", "intl", "char", "none")


class Evaluation(NamedTuple):
    bleu: float
    chrf: float
    exact_match: float
    sentences: int
    unknown_share: float  # Of the sources' tokens.
    bleu_signature: str
    chrf_signature: str


def scorers(references: Sequence[str], bleu_tokenizer: str) -> tuple[Any, Any]:
    """sacrebleu's BLEU and chrF. "auto" is its default, or for Chinese its rule for that."""
    check_choice("bleu_tokenizer", bleu_tokenizer, BLEU_TOKENIZERS)
    sacrebleu = import_extra("sacrebleu", "translation")
    if bleu_tokenizer == "auto":
        text = "".join(references)
        bleu_tokenizer = "zh" if is_chinese(text) else "13a"
    # `force` only silences its remark on text that is already tokenized.
    return sacrebleu.BLEU(tokenize=bleu_tokenizer, force=True), sacrebleu.CHRF()


def score(
    translations: Sequence[str], references: Sequence[str], both: tuple[Any, Any], unknown: float
) -> Evaluation:
    bleu, chrf = (scorer.corpus_score(translations, [references]).score for scorer in both)
    exact = sum(map(str.__eq__, translations, references)) / len(references)
    signatures = (str(scorer.get_signature()) for scorer in both)
    return Evaluation(bleu, chrf, exact, len(references), unknown, *signatures)
