"""What a language model and a translator share: their parts, and their file."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, NoReturn, Self, TypeVar

import numpy as np

from xpnlp.backend import HostArray, Namespace, cpu_backend, get_namespace, resolve_backend
from xpnlp.errors import InputError
from xpnlp.io import storage
from xpnlp.io.files import PathLike
from xpnlp.nn import Parameters
from xpnlp.nn.layer import Layer, Rng, blank_weights, count_weights
from xpnlp.nn.predictors import Predictor, Predictors
from xpnlp.runtime import memory
from xpnlp.runtime.threads import checked_workers
from xpnlp.text import byte_pairs, sentence_piece
from xpnlp.text import lexicon as lexicons
from xpnlp.textmodel.recipe import Recipe
from xpnlp.train.reports import Record

_WEIGHT = "weights."


class TextModel:
    """A network with the lexicon and the settings that it was trained with."""

    KIND: ClassVar[str]
    SETTINGS: ClassVar[type[Recipe]]
    paths: frozenset[Path] = frozenset()  # Where it has been read or written.

    def __init__(
        self,
        settings: Any,
        lexicon: lexicons.Lexicon,
        backend: str | None = None,
        workers: int | None = None,
    ) -> None:
        self.settings, self.lexicon = settings, lexicon
        self.backend, self.workers = resolve_backend(backend), checked_workers(workers)
        xp, rng = get_namespace(self.backend), np.random.default_rng(settings.seed)
        self.network: Any = self.build(xp, len(lexicon), settings, rng)
        self.network.parameters()  # They move now, before any thread reads them.
        self._predictors, self._int8 = Predictors(), False
        self.history: list[Record] = []
        self.is_finished = False
        self.saved_at: PathLike | None = None  # Where training last wrote it.
        self._fingerprints: dict[str, str] = {}  # Of what it was trained on, and from.
        vars(self)["train"] = _refuse_to_train  # Python would let a model call its class's method.

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An earlier release's pickle lacks these.
        vars(self).update({"_predictors": Predictors(), "_int8": False} | state)

    @property
    def parameters(self) -> Parameters:
        """All the network's weights, in flat buffers."""
        return self.network.parameters()

    def _predictor(self) -> AbstractContextManager[Predictor]:
        """Lends what runs the network for one call that only predicts."""
        return self._predictors.borrow(self.network, self.workers, self._int8)

    @staticmethod
    def build(xp: Namespace, words: int, settings: Any, rng: Rng) -> Layer:
        """Return an untrained network for a lexicon of so many tokens."""
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write the model in the native format."""
        weights = {_WEIGHT + name: array for name, array in self.parameters.by_name().items()}
        # Without the times, a seed fixes every byte of the file.
        history = [{k: x for k, x in record.items() if k != "seconds"} for record in self.history]
        facts = {"history": history, "is_finished": self.is_finished, "data": self._fingerprints}
        settings = {"model": asdict(self.settings), **facts}
        storage.save(path, storage.Saved(self.KIND, settings, weights | self.lexicon.to_tensors()))
        self.paths |= {Path(path).resolve()}

    @classmethod
    def load(
        cls,
        path: PathLike,
        backend: str | None = None,
        workers: int | None = None,
        *,
        int8: bool = False,
    ) -> Self:
        """Read a model that `save` or `train` wrote. With `int8` it predicts on the CPU, faster."""
        _, saved, tensors = storage.load(path, [cls.KIND])
        settings_in_file = saved["model"]
        try:
            settings = cls.SETTINGS.of(settings_in_file)
        except InputError as error:
            raise InputError(f"{path} is damaged, or from a newer xpnlp: {error}") from None
        lexicon = _saved_lexicon(settings.tokenizer, tensors)
        weights = {n.removeprefix(_WEIGHT): t for n, t in tensors.items() if n.startswith(_WEIGHT)}
        held, wanted = sum(t.size for t in weights.values()), cls._count_weights(settings, lexicon)
        if held != wanted:
            raise storage.damaged(path, f"it has {held:,} weights, but settings for {wanted:,}")
        model = cls._with_weights(settings, lexicon, weights, backend, workers, int8)
        model.history, model.is_finished = saved["history"], saved["is_finished"]
        model._fingerprints, model.paths = saved["data"], frozenset([Path(path).resolve()])
        return model

    @classmethod
    def _with_weights(
        cls,
        settings: Any,
        lexicon: lexicons.Lexicon,
        weights: Mapping[str, HostArray],
        backend: str | None,
        workers: int | None,
        int8: bool = False,
    ) -> Self:
        """A model of given weights, made without drawing random ones first."""
        if int8:
            backend = cpu_backend(backend, "int8")
        count = cls._count_weights(settings, lexicon)
        what = f"a model of {count:,} weights"
        memory.require(4 * count, what, "use a smaller one", resolve_backend(backend))
        with blank_weights():
            model = cls(settings, lexicon, backend, workers)
        model.parameters.load(weights)
        model._int8 = bool(int8)
        return model

    @classmethod
    def _count_weights(cls, settings: Any, lexicon: lexicons.Lexicon) -> int:
        xp, rng = get_namespace("numpy"), np.random.default_rng(0)
        return count_weights(lambda: cls.build(xp, len(lexicon), settings, rng))


Model = TypeVar("Model", bound=TextModel)


def _saved_lexicon(tokenizer: str, tensors: storage.Entries) -> lexicons.Lexicon:
    if tokenizer == byte_pairs.NAME:
        return byte_pairs.BytePairs.from_tensors(tensors)
    if tokenizer == sentence_piece.NAME:
        return sentence_piece.SentencePieces.from_tensors(tensors)
    return lexicons.from_tensors(tokenizer, tensors)


def _refuse_to_train(*_: object, **__: object) -> NoReturn:
    raise InputError(
        "train starts a new model and would ignore this one; to go on from it call fine_tune, "
        "or else call LanguageModel.train(...) or Seq2Seq.train(...)"
    )
