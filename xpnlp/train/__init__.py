"""The trainer of every layer-built model. docs/training.md is the guide."""

from xpnlp.train.batches import Batch, WithLoss, minibatches
from xpnlp.train.trainer import Trainer

__all__ = ["Batch", "Trainer", "WithLoss", "minibatches"]
