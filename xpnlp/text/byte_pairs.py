"""GPT-2's lexicon: byte-pair encoding of the bytes of any text, by the `tokenizers` library."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Self

import numpy as np

from xpnlp.backend import HostArray
from xpnlp.errors import InputError, MissingExtraError, import_extra, install_command
from xpnlp.io import storage
from xpnlp.text.lexicon import Lexicon
from xpnlp.text.tokenizers import RULES

NAME = "gpt2"  # As the `tokenizer` setting.


def import_tokenizers() -> ModuleType:
    """Return the `tokenizers` library, or refuse one of version 1 or later, whose API is new."""
    tokenizers = import_extra("tokenizers", "pretrained")
    if not tokenizers.__version__.startswith("0."):
        raise MissingExtraError(
            f"tokenizers is at version {tokenizers.__version__}, and xpnlp needs one below 1: "
            + install_command("pretrained")
        )
    return tokenizers


class BytePairs(Lexicon):
    """A `tokenizers.Tokenizer` with its own ids, of which `end` ends a text.

    A model may have more rows, `size`, than the tokenizer has tokens. Those spell nothing.
    """

    unknown = None
    is_verbatim = True

    def __init__(self, processor: Any, end: int, size: int) -> None:
        self.processor, self.end = processor, end
        self.tokenizer, self.rules = NAME, RULES
        self.tokens = [self.spell([id_]) for id_ in range(size)]
        self.ids = {token: id_ for id_, token in enumerate(self.tokens)}

    @classmethod
    def from_tensors(cls, tensors: storage.Entries) -> Self:
        """Return the lexicon that `to_tensors` saved."""
        tokenizers = import_tokenizers()
        definition, (end, size) = tensors["tokenizer_json"], tensors["end_and_size"].tolist()
        try:
            processor = tokenizers.Tokenizer.from_buffer(definition.tobytes())
        except ValueError as error:
            raise storage.damaged(tensors.path, f"its tokenizer cannot be read ({error})") from None
        return cls(processor, end, size)

    def to_tensors(self) -> dict[str, HostArray]:
        """Return what `from_tensors` needs."""
        return {
            "tokenizer_json": np.frombuffer(self.processor.to_str().encode(), dtype=np.uint8),
            "end_and_size": np.array([self.end, len(self)], dtype=np.int64),
        }

    def encode(self, text: str) -> list[int]:
        """Return the ids of any text. The name of a special token in it stands for that token."""
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"the text has {text[error.start]!a}, which is not a character; read it with its "
                "own encoding"
            ) from None
        return self.processor.encode(text, add_special_tokens=False).ids

    def spell(self, ids: Sequence[int]) -> str:
        """Return the text of ids, with U+FFFD for the bytes of a broken character."""
        return self.processor.decode(ids, skip_special_tokens=False)

    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of ids, with its spaces and line breaks as they are."""
        return self.spell(ids)
