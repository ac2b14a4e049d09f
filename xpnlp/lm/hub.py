"""The files of a pretrained model, in a folder or on the Hugging Face hub."""

import json
import os
import re
from pathlib import Path
from typing import Any

from xpnlp.errors import InputError, import_extra
from xpnlp.io.files import PathLike

CONFIG = "config.json"

_OWNER_AND_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_SHORT_NAMES = {"distilgpt2": "distilbert/distilgpt2"} | {
    name: f"openai-community/{name}" for name in ("gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl")
}


def is_pretrained(source: PathLike) -> bool:
    """Return whether `source` is a folder or a name on the hub, rather than the path of a file."""
    return Path(source).is_dir() or _is_hub_name(source)


def _is_hub_name(source: PathLike) -> bool:
    """A mistyped path is not one, as far as a folder that exists or a file's suffix shows."""
    if not isinstance(source, str) or os.path.lexists(source):
        return False
    looks_local = Path(source).parent.is_dir() or Path(source).suffix[1:].isalpha()
    return source in _SHORT_NAMES or (bool(_OWNER_AND_NAME.fullmatch(source)) and not looks_local)


class ModelFiles:
    """A model's files. Those on the hub are downloaded to its cache when they are asked for."""

    def __init__(self, source: PathLike) -> None:
        self.name, self._revision = os.fspath(source), None
        self._repository = _SHORT_NAMES.get(self.name, self.name) if _is_hub_name(source) else None
        if Path(source).is_file():
            raise InputError(
                f"{source} is a file; name the folder that holds {CONFIG}, or open a model that "
                "xpnlp saved with LanguageModel.load"
            )
        if not is_pretrained(source):
            raise InputError(
                f"there is no folder {source}; name a model's folder, or one on the Hugging Face "
                "hub such as openai-community/gpt2, whose first part must not be a folder here"
            )
        config = self.require(CONFIG)
        if self._repository:  # The cache names its folder so. All files must be of one commit.
            self._revision = config.parent.name

    def find(self, name: str) -> Path | None:
        """Return the local path of one of the files, or None if the model has no such file."""
        if self._repository:
            return self._download(name)
        path = Path(self.name, name)
        return path if path.is_file() else None

    def require(self, name: str) -> Path:
        """Return the local path of a file that the model must have."""
        if path := self.find(name):
            return path
        raise InputError(f"{self.name} has no {name}; name a whole model that transformers saved")

    def read_json(self, name: str) -> dict[str, Any]:
        """Return the object in a JSON file, which is empty if there is no such file."""
        path = self.find(name)
        try:
            content = json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise self.damaged(name, str(error)) from None
        if not isinstance(content, dict):
            raise self.damaged(name, "it holds no JSON object")
        return content

    def damaged(self, name: str, problem: str) -> InputError:
        """Return the error for a file whose content is wrong."""
        return InputError(f"{self.name}: its {name} is damaged ({problem}); get the model again")

    def check_options(self, name: str, found: dict[str, Any], wanted: dict[str, list[Any]]) -> None:
        """Refuse the options that a file sets to none of their `wanted` values."""
        for option, values in wanted.items():
            if option in found and found[option] not in values:
                raise InputError(
                    f"{self.name}: {option} is {json.dumps(found[option]):.100} in its {name}, and "
                    f"xpnlp runs only {' or '.join(map(json.dumps, values))}; use transformers"
                )

    def _download(self, name: str) -> Path | None:
        hub = import_extra("huggingface_hub", "pretrained")
        from huggingface_hub import errors

        if self._revision:  # A commit never changes, so the cache also knows what it lacks.
            cached = hub.try_to_load_from_cache(self._repository, name, revision=self._revision)
            if cached is not None:
                return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hub.hf_hub_download(self._repository, name, revision=self._revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise InputError(
                f"there is no file or folder {self.name}, and no model of that name that you may "
                "read on the Hugging Face hub; check the name, or log in with `hf auth login`"
            ) from None
        except Exception as error:  # Its HTTP and Xet clients have error types of their own.
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"there is no file or folder {self.name}, and its {name} cannot be downloaded "
                f"from the Hugging Face hub ({cause}); check the name and the connection"
            ) from error
