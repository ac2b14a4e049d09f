"""`KeyedVectors`: a table of vectors that is looked up by word."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from xpnlp import storage
from xpnlp.backend import HostArray
from xpnlp.errors import InputError, UnknownKeyError
from xpnlp.files import PathLike, format_suffix, read_blocks
from xpnlp.text.corpus import Key
from xpnlp.vectors.word2vec_reader import read_word2vec
from xpnlp.vectors.word2vec_writer import write_word2vec

_KEY_TYPES = (str, int, np.integer)
_TENSORS = ("vectors", "counts", "key_bytes", "key_offsets", "key_is_integer")
_BINARY_BY_SUFFIX = {".vec": False, ".txt": False, ".bin": True}


class KeyedVectors:
    """Row i of `vectors` belongs to `index_to_key[i]`, which occurred `counts[i]` times."""

    def __init__(self, vector_size: int) -> None:
        self.vector_size = vector_size
        self.index_to_key: list[Key] = []
        self.key_to_index: dict[Key, int] = {}
        self.vectors: HostArray = np.zeros((0, vector_size), dtype=np.float32)
        self.counts: HostArray = np.zeros(0, dtype=np.int64)  # 0 where it is not known.
        self.vectors_lockf: HostArray = np.ones(1, dtype=np.float32)  # Training skips rows at 0.
        self.tokenizer: str | None = None
        self._norms: tuple[HostArray, HostArray] | None = None  # The vectors, and their norms.
        self._has_integer_keys = False

    def __repr__(self) -> str:
        return f"KeyedVectors<vector_size={self.vector_size}, {len(self)} keys>"

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __contains__(self, key: object) -> bool:
        return self.get_index(key, -1) >= 0

    def __getitem__(self, key_or_keys: Key | Iterable[Key]) -> HostArray:
        if isinstance(key_or_keys, _KEY_TYPES):
            return self.get_vector(key_or_keys)
        return self.vectors[[self.get_index(key) for key in key_or_keys]]

    def get_index(self, key: Any, default: int | None = None) -> int:
        """A key's row. Where no key is an integer, an integer stands for that row."""
        if key in self.key_to_index:
            return self.key_to_index[key]
        if (
            isinstance(key, int | np.integer)
            and not self._has_integer_keys
            and 0 <= key < len(self)
        ):
            return int(key)
        if default is None:
            raise UnknownKeyError(f"{key!r} is not in the vocabulary")
        return default

    def get_vector(self, key: Key, norm: bool = False) -> HostArray:
        """The vector is read-only, so that `total += wv[word]` cannot change the model."""
        vector = self.vectors[self.get_index(key)]
        vector = _unit(vector) if norm else vector
        vector.flags.writeable = False
        return vector

    def similarity(self, w1: Key, w2: Key) -> float:
        """The cosine of two words' vectors, or 0 if one of them is zero."""
        return float(self.get_vector(w1, norm=True) @ self.get_vector(w2, norm=True))

    def most_similar(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        *,
        restrict_vocab: int | None = None,
    ) -> Any:
        """The (key, cosine) pairs nearest to the sum of `positive` less the sum of `negative`.

        Each is a key, a vector, or a list of keys, vectors and (key, weight) pairs. The keys asked
        about are left out. `restrict_vocab` searches only that many first rows. With `topn=None`
        the result is the array of all cosines.
        """
        terms = _weighted(positive, 1.0) + _weighted(negative, -1.0)
        if not terms:
            raise InputError("most_similar needs a word or a vector")
        query = np.zeros(self.vector_size, dtype=np.float32)
        asked = set()
        for term, weight in terms:
            if isinstance(term, np.ndarray):
                if term.shape != query.shape:
                    raise InputError(f"a vector has shape {term.shape}, expected {query.shape}")
                query += weight * term
            else:
                query += weight * self.get_vector(term, norm=True)
                asked.add(self.get_index(term))
        searched = slice(restrict_vocab or None)
        cosines = self.vectors[searched] @ _unit(query) / self._nonzero_norms()[searched]
        if topn is None:
            return cosines
        best = [i for i in best_first(cosines, topn + len(asked)) if i not in asked]
        return [(self.index_to_key[i], float(cosines[i])) for i in best[: max(topn, 0)]]

    def forget_norms(self) -> None:
        """Call this after changing `vectors` in place."""
        self._norms = None

    def _nonzero_norms(self) -> HostArray:
        if self._norms is None or self._norms[0] is not self.vectors:
            norms = np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors))
            self._norms = self.vectors, np.where(norms > 0, norms, 1)
        return self._norms[1]

    def append_rows(self, keys: Sequence[Key], vectors: HostArray, counts: HostArray) -> None:
        """Add rows for distinct keys that the table does not have yet."""
        self.vectors = np.concatenate([self.vectors, vectors]) if len(self) else vectors
        self.counts = np.concatenate([self.counts, counts])
        self.key_to_index.update(zip(keys, range(len(self), len(self.vectors)), strict=True))
        self.index_to_key += keys
        self._has_integer_keys |= int in set(map(type, keys))

    def save_word2vec_format(
        self, fname: PathLike, *, binary: bool | None = None, write_header: bool = True
    ) -> None:
        """Write word2vec's text format, or its binary one: by default, if the name ends in .bin."""
        if binary is None:
            binary = _BINARY_BY_SUFFIX.get(format_suffix(fname), False)
        write_word2vec(fname, self.index_to_key, self.vectors, binary, write_header)

    @classmethod
    def load_word2vec_format(
        cls,
        fname: PathLike,
        *,
        binary: bool | None = None,
        encoding: str = "utf-8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        no_header: bool | None = None,
    ) -> Self:
        """Read a word2vec, fastText .vec or GloVe file. By default the file tells which it is."""
        keys, vectors = read_word2vec(fname, binary, encoding, unicode_errors, limit, no_header)
        table = cls(vectors.shape[1])
        table.append_rows(keys, vectors, np.zeros(len(keys), dtype=np.int64))
        return table

    def save(self, fname: PathLike) -> None:
        """Write the native format."""
        saved = storage.Saved("vectors", {"tokenizer": self.tokenizer}, self.to_tensors())
        storage.save(fname, saved)

    @classmethod
    def load(cls, fname: PathLike) -> Self:
        """Read the vectors of a native file, which may also be a whole model's."""
        return cls.from_saved(storage.load(fname, _TENSORS))

    def to_tensors(self) -> dict[str, HostArray]:
        return {"vectors": self.vectors, "counts": self.counts} | storage.pack_keys(
            self.index_to_key
        )

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Self:
        vectors = saved.tensors["vectors"]
        table = cls(vectors.shape[1])
        table.append_rows(storage.unpack_keys(saved.tensors), vectors, saved.tensors["counts"])
        table.tokenizer = saved.settings["tokenizer"]
        return table


def is_word2vec_path(path: PathLike) -> bool:
    """Whether an output's name asks for a word2vec format rather than the native one."""
    return format_suffix(path) in _BINARY_BY_SUFFIX


def load_vectors(path: PathLike) -> KeyedVectors:
    """Read vectors in any format, whatever the file is called."""
    # A pipe can be read only once, and safetensors cannot read one.
    if Path(path).is_file() and storage.is_native(next(read_blocks(path, 16), b"")):
        return KeyedVectors.load(path)
    return KeyedVectors.load_word2vec_format(path)


def best_first(scores: HostArray, count: int) -> list[int]:
    """The places of the `count` highest scores, highest first."""
    count = max(0, min(count, len(scores)))
    top = np.argpartition(-scores, count - 1)[:count] if count else np.arange(0)
    return top[np.lexsort((top, -scores[top]))].tolist()


def _unit(vector: HostArray) -> HostArray:
    return vector / (np.linalg.norm(vector) or 1)


def _weighted(terms: Any, weight: float) -> list[tuple[Any, float]]:
    if terms is None:
        return []
    is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind == "f"
    if is_vector or isinstance(terms, _KEY_TYPES):
        terms = [terms]
    return [
        (term[0], term[1]) if isinstance(term, tuple | list) else (term, weight) for term in terms
    ]
