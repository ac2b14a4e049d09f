"""What a word model holds, under gensim's names, and how that is saved and loaded."""

from dataclasses import MISSING, fields, replace
from typing import Any, Self

from xpnlp.backend import HostArray
from xpnlp.io import kinds, storage
from xpnlp.io.files import PathLike
from xpnlp.runtime.model_lock import in_turn
from xpnlp.runtime.ranks import Ranks, ranks_for
from xpnlp.text.preprocessing import TokenizerLike, from_setting, to_setting
from xpnlp.text.tables import Column
from xpnlp.vectors.keyed_vectors import KeyedVectors
from xpnlp.word2vec.gensim_models import fill_from_gensim
from xpnlp.word2vec.keeper import Keeper
from xpnlp.word2vec.reading import CorpusReader
from xpnlp.word2vec.settings import Setting, Settings
from xpnlp.word2vec.weights import Weights

_HISTORY = (
    "corpus_count",
    "corpus_total_words",
    "effective_min_count",
    "epoch_losses",
    "train_count",
)


class ModelState:
    """A model's settings, weights and history. `Word2Vec` fills them in and trains them."""

    # What another model of the family puts in their place.
    _KIND = "word2vec"
    _SETTINGS: type[Settings] = Settings
    _WEIGHTS: type[Weights] = Weights
    _READER: type[CorpusReader] = CorpusReader

    settings: Settings
    _keeper: Keeper

    vector_size = Setting[int]()
    alpha = Setting[float]()
    window = Setting[int]()
    min_count = Setting[int]()
    sample = Setting[float]()
    seed = Setting[int]()
    workers = Setting[int]()
    min_alpha = Setting[float]()
    sg = Setting[int]()
    hs = Setting[int]()
    negative = Setting[int]()
    ns_exponent = Setting[float]()
    cbow_mean = Setting[int]()
    epochs = Setting[int]()
    sorted_vocab = Setting[int]()
    batch_words = Setting[int]()
    comment = Setting[str | None]()
    max_final_vocab = Setting[int | None]()
    max_vocab_size = Setting[int | None]()
    shrink_windows = Setting[bool]()
    tokenizer = Setting[TokenizerLike]()
    encoding = Setting[str]()
    column = Setting[Column | None]()

    def __init__(self, *, backend: str | None, distributed: bool) -> None:
        self.distributed = bool(distributed)
        self.backend = self._ranks.backend(backend)
        self.corpus_count = self.corpus_total_words = self.train_count = 0
        self.epoch_losses: list[float] = []
        self.total_train_time = 0.0
        self._reader = self._READER()

    @property
    def weights(self) -> Weights:
        """All that the model has learned."""
        return self._keeper.lend()

    @weights.setter
    def weights(self, weights: Weights) -> None:
        self._keeper.replace(weights, is_lent=True)

    @property
    def wv(self) -> KeyedVectors:
        """The word vectors, with their queries."""
        return self.weights.wv

    @wv.setter
    def wv(self, wv: KeyedVectors) -> None:
        self.weights.wv = wv

    @property
    def syn1neg(self) -> HostArray:
        """The output vectors, by gensim's name: (words, vector_size)."""
        if not self.negative:
            raise AttributeError("a model with negative=0 has no syn1neg; its outputs are syn1")
        return self.weights.outputs

    @syn1neg.setter
    def syn1neg(self, outputs: HostArray) -> None:
        self.weights.outputs = outputs

    @property
    def syn1(self) -> HostArray:
        """The vectors of the Huffman tree's inner nodes, by gensim's name."""
        if not (self.hs and len(self.wv)):
            raise AttributeError("only a model with hs=1 and a vocabulary has syn1")
        return self.weights.nodes

    @syn1.setter
    def syn1(self, nodes: HostArray) -> None:
        self.weights.nodes = nodes

    @property
    def _is_trained(self) -> bool:
        return bool(self.epoch_losses or self.train_count)

    @property
    def _ranks(self) -> Ranks:
        return ranks_for(self.distributed)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"weights": self.weights}
        del state["_keeper"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "weights" not in state:  # Pickled by a release of format version 1.
            names = [field.name for field in fields(Settings) if field.name in state]
            settings = Settings(**{name: state.pop(name) for name in names})
            weights = Weights(state.pop("wv"))
            weights.outputs = state.pop("syn1neg")
            state |= {"settings": settings, "weights": weights, "_reader": CorpusReader()}
        # A script may hold them already: they may be shared with a copy, or pickled beside it.
        self._keeper = Keeper(state.pop("weights"), is_lent=True)
        vars(self).update(state)

    def __repr__(self) -> str:
        about = f"vocab={self._keeper.words}, vector_size={self.vector_size}, alpha={self.alpha}"
        return f"{type(self).__name__}<{about}>"

    @in_turn
    def save(self, fname: PathLike, separately: object = None, sep_limit: int = 0) -> None:
        """Write the whole model in the native format, from which training can go on.

        It is one file, whatever `separately` and `sep_limit` are.
        """
        history = {name: getattr(self, name) for name in _HISTORY}
        settings = self.settings.checked()
        header = vars(settings) | history | self.weights.header
        header["tokenizer"] = to_setting(settings.tokenizer)
        storage.save(fname, storage.Saved(self._KIND, header, self.weights.to_tensors(settings)))

    @classmethod
    def load(
        cls,
        fname: PathLike,
        mmap: str | None = None,
        *,
        backend: str | None = None,
        distributed: bool = False,
    ) -> Self:
        """Read a model that `save` wrote, here or in gensim.

        `mmap="r"` maps the vectors read-only, for queries.
        """
        if kinds.format_of(fname) == kinds.PICKLE:
            model = cls(backend=backend, distributed=distributed)
            fill_from_gensim(model, cls._KIND, fname, mmap)
            return model
        saved = storage.load(fname, [cls._KIND], mmap=mmap)
        known = fields(cls._SETTINGS)
        names = [f.name for f in known if f.default is MISSING or f.name in saved.settings]
        values = {name: saved.settings[name] for name in names}
        values["tokenizer"] = from_setting(values["tokenizer"])
        settings = cls._SETTINGS(**values).checked()
        model = cls(backend=backend, distributed=distributed)
        model.settings = replace(settings, workers=min(settings.workers, model.workers))
        vars(model).update({name: saved.settings[name] for name in _HISTORY})
        model._keeper.replace(cls._WEIGHTS.from_saved(saved, model.backend))
        model._reader.inherited_encoding = settings.encoding
        return model
