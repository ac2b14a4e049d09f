"""Optimizers, learning-rate schedules and weight averaging."""

from xpnlp.optim.average import Average
from xpnlp.optim.optimizers import SGD, AdaGrad, Adam, AdamW, Optimizer, clip_grad_norm
from xpnlp.optim.schedules import Cosine, InverseRoot, Plateau, Schedule

__all__ = [
    "SGD",
    "AdaGrad",
    "Adam",
    "AdamW",
    "Average",
    "Cosine",
    "InverseRoot",
    "Optimizer",
    "Plateau",
    "Schedule",
    "clip_grad_norm",
]
