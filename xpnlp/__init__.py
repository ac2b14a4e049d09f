"""Word vectors on NumPy and CuPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xpnlp import ops
    from xpnlp.backend import get_namespace
    from xpnlp.errors import XpnlpError
    from xpnlp.vectors.keyed_vectors import KeyedVectors
    from xpnlp.word2vec.callbacks import CallbackAny2Vec
    from xpnlp.word2vec.model import Word2Vec

__version__ = "0.1.0"
__all__ = ["CallbackAny2Vec", "KeyedVectors", "Word2Vec", "XpnlpError", "get_namespace", "ops"]

# Names load on first use, so that `xpnlp --help` imports neither NumPy nor Numba.
_HOMES = {
    "CallbackAny2Vec": "xpnlp.word2vec.callbacks",
    "KeyedVectors": "xpnlp.vectors.keyed_vectors",
    "Word2Vec": "xpnlp.word2vec.model",
    "XpnlpError": "xpnlp.errors",
    "get_namespace": "xpnlp.backend",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in __all__:
        return import_module(f"xpnlp.{name}")
    raise AttributeError(f"module 'xpnlp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
