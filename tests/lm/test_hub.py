import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from tests import tiny_gpt2
from xpnlp.errors import InputError, MissingExtraError
from xpnlp.lm import gpt2
from xpnlp.lm.hub import is_pretrained

huggingface_hub = pytest.importorskip("huggingface_hub")
errors = pytest.importorskip("huggingface_hub.errors")


@pytest.fixture(autouse=True)
def asked(tmp_path, monkeypatch):
    """The requests to a hub that has the files in the folder `commit`, and an empty cache."""
    requests = []

    def download(repository, name, revision):
        requests.append((repository, name, revision))
        if not Path("commit", name).exists():
            raise errors.RemoteEntryNotFoundError("404", response=MagicMock())
        return f"commit/{name}"

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    return requests


def test_only_the_files_that_are_needed_are_fetched_and_all_of_one_commit(asked):
    tiny_gpt2.write(Path("commit"))
    assert gpt2.read("distilgpt2").settings.layers == 2
    later = "config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors"
    assert {repository for repository, _, _ in asked} == {"distilbert/distilgpt2"}
    assert {(name, revision) for _, name, revision in asked} == {
        ("config.json", None),
        *((name, "commit") for name in later),
    }


def test_another_architecture_is_refused_before_its_weights_are_fetched(asked):
    tiny_gpt2.write(Path("commit"), model_type="bert")
    with pytest.raises(InputError, match="someone/model is a model of the type 'bert'"):
        gpt2.read("someone/model")
    assert {name for _, name, _ in asked} == {"config.json"}


@pytest.mark.parametrize(
    "path", ["typo", "./a/b", "/a/b", "a/b/c", "a/my.lm", "models/typo", Path("a/b"), "a/b/"]
)
def test_a_mistyped_path_never_goes_to_the_hub(asked, path):
    Path("models").mkdir()
    with pytest.raises(InputError, match="there is no folder"):
        gpt2.read(path)
    assert not is_pretrained(path) and not asked


def test_a_folder_comes_before_a_name_on_the_hub_and_a_file_is_neither(asked):
    tiny_gpt2.write(Path("gpt2"))
    gpt2.read("gpt2")
    with pytest.raises(InputError, match="is a file; name the folder"):
        gpt2.read("gpt2/model.safetensors")
    assert is_pretrained("someone/gpt2-1.5b") and not asked


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.RepositoryNotFoundError("401", response=MagicMock()), "no model of that name"),
        (errors.LocalEntryNotFoundError("offline\nmore"), r"cannot be downloaded .*\(offline\)"),
    ],
)
def test_a_failure_of_the_hub_is_one_line_that_allows_for_a_typo(monkeypatch, error, message):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", MagicMock(side_effect=error))
    with pytest.raises(InputError, match=f"there is no file or folder a/b, .*{message}"):
        gpt2.read("a/b")


@pytest.mark.parametrize("module", ["huggingface_hub", "tokenizers"])
def test_a_missing_extra_names_its_install_command(asked, monkeypatch, module):
    tiny_gpt2.write(Path("commit"))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=r"pip install .*\[pretrained\]"):
        gpt2.read("a/b")
    assert "model.safetensors" not in {name for _, name, _ in asked}


def test_a_tokenizers_of_another_api_names_the_install_command(monkeypatch):
    tiny_gpt2.write(Path("folder"))
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    with pytest.raises(MissingExtraError, match=r"1\.0\.1.*pip install .*\[pretrained\]"):
        gpt2.read("folder")
