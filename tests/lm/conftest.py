import numpy as np
import pytest

from tests import tiny_gpt2
from xpnlp import LanguageModel
from xpnlp.lm.settings import Settings
from xpnlp.text.lexicon import SPECIALS, Lexicon


@pytest.fixture(scope="session")
def gpt2_and_weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    weights = tiny_gpt2.write(folder)
    return LanguageModel.from_pretrained(folder, "numpy"), weights


@pytest.fixture(scope="session", params=["recurrent", "transformer"])
def untrained(request):
    """A model of characters whose random weights are large enough for its context to matter."""
    sizes = {"layers": 2, "embedding_size": 8, "hidden_size": 8, "heads": 2, "time_steps": 8}
    settings = Settings(architecture=request.param, tokenizer="chars", keep_spacing=True, **sizes)
    model = LanguageModel(settings, Lexicon("chars", [*SPECIALS, *"abcde \t"]), "numpy")
    size = model.parameters.matrix_size
    model.parameters.data[:size] = np.random.default_rng(0).normal(size=size)
    return model
