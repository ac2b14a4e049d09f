"""Hooks into training."""

from typing import Any


class CallbackAny2Vec:
    """Override the methods that you need. Each gets the model, with its vectors up to date."""

    def on_train_begin(self, model: Any) -> None:
        pass

    def on_epoch_begin(self, model: Any) -> None:
        pass

    def on_epoch_end(self, model: Any) -> None:
        pass

    def on_train_end(self, model: Any) -> None:
        pass
