"""Word vectors by counting: co-occurrence, PPMI and SVD. See docs/counting.md."""

from xpnlp.count.cooccurrence import Cooccurrence, cooccurrence
from xpnlp.count.pmi import pmi, ppmi
from xpnlp.count.svd import svd
from xpnlp.count.vectors import count_vectors

__all__ = ["Cooccurrence", "cooccurrence", "count_vectors", "pmi", "ppmi", "svd"]
