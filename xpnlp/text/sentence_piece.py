"""The lexicon of a user's own SentencePiece model, of any type and with any normalization."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.errors import InputError
from xpnlp.io import storage
from xpnlp.io.files import PathLike, read_blocks
from xpnlp.text.lexicon import NOT_SPACED_TEXT, SPACE_MARK, SPECIALS, UNKNOWN, Lexicon

NAME = "sentencepiece"  # As the `tokenizer` setting.

_TENSOR = "own_sentencepiece"
_MAX_BYTES = 1 << 26  # A model of a million pieces has a quarter of this.
_ANCHOR = "|"  # Decoding keeps the space of a first piece only if there is text before it.


class SentencePieces(Lexicon):
    """The pieces that a model's `encode` can give, numbered anew after END and UNKNOWN."""

    def __init__(self, model: bytes, where: PathLike) -> None:
        from sentencepiece import SentencePieceProcessor

        self.model, self.processor = model, SentencePieceProcessor()
        processor = self.processor
        try:
            processor.load_from_serialized_proto(model)
        except (RuntimeError, ValueError):
            raise InputError(
                f"{where} is not a SentencePiece model; give the .model file that spm_train wrote"
            ) from None
        own_ids = range(len(processor))
        kept = [n for n in own_ids if not (processor.is_control(n) or processor.is_unknown(n))]
        self._new_ids = {own_id: id_ for id_, own_id in enumerate(kept, len(SPECIALS))}
        self.pieces = [*SPECIALS, *processor.id_to_piece(kept)]
        super().__init__(NAME, [piece.replace(SPACE_MARK, " ") for piece in self.pieces])
        self.space_comes_last = processor.normalize("a").endswith(SPACE_MARK)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Return the lexicon of a SentencePiece model's file."""
        return cls(next(read_blocks(path, _MAX_BYTES), b""), path)

    @classmethod
    def from_tensors(cls, tensors: storage.Entries) -> Self:
        """Return the lexicon that `to_tensors` saved."""
        return cls(tensors[_TENSOR].tobytes(), f"the tokenizer in {tensors.path}")

    def to_tensors(self) -> dict[str, HostArray]:
        """Return what `from_tensors` needs."""
        return {_TENSOR: np.frombuffer(self.model, dtype=np.uint8)}

    @property
    def adds_space(self) -> bool:
        """Whether the model itself adds or removes the spaces at a line's ends."""
        return self.processor.normalize(["a", "a "]) != ["a", "a" + SPACE_MARK]

    def encode(self, text: str) -> list[int]:
        """Return the ids of one line, without END."""
        return [self._new_ids.get(own_id, UNKNOWN) for own_id in self.processor.encode(text)]

    def spell(self, ids: Sequence[int]) -> str:
        """Return the text of ids, without broken or control characters."""
        text = self.processor.decode_pieces([_ANCHOR, *(self.pieces[id_] for id_ in ids)])
        return NOT_SPACED_TEXT.sub("", text[len(_ANCHOR) :])
