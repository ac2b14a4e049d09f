"""Layers, each with its forward and its backward. docs/layers.md is the guide."""

from xpnlp.nn.activations import GELU, ReLU, Sigmoid, Softmax, Tanh
from xpnlp.nn.attention import Attention, CosineAttention, MLPAttention
from xpnlp.nn.basic import Affine, MatMul, Multiply, Repeat, Sequential, Sum, SwapAxes
from xpnlp.nn.cells import GRU, LSTM, RNN, ReluRNN
from xpnlp.nn.dropout import Dropout, VariationalDropout
from xpnlp.nn.embedding import Embedding, EmbeddingDot, LearnedPositionalEmbedding
from xpnlp.nn.layer import Layer
from xpnlp.nn.losses import (
    IGNORE,
    NegativeSamplingLoss,
    SigmoidWithLoss,
    SoftmaxWithLoss,
)
from xpnlp.nn.multi_head import CrossAttention, SelfAttention
from xpnlp.nn.output import AffineSoftmaxWithLoss
from xpnlp.nn.parameters import Param, Parameters, frozen_weights
from xpnlp.nn.recurrent import Recurrent
from xpnlp.nn.stack import Bidirectional, Stack
from xpnlp.nn.transformer import (
    Block,
    Blocks,
    FeedForward,
    LayerNorm,
    PositionalEmbedding,
    Residual,
    Shape,
)
from xpnlp.ops.sequences import Layout, Sequences, end_to_end, time_major

__all__ = [
    "GELU",
    "GRU",
    "IGNORE",
    "LSTM",
    "RNN",
    "Affine",
    "AffineSoftmaxWithLoss",
    "Attention",
    "Bidirectional",
    "Block",
    "Blocks",
    "CosineAttention",
    "CrossAttention",
    "Dropout",
    "Embedding",
    "EmbeddingDot",
    "FeedForward",
    "Layer",
    "LayerNorm",
    "Layout",
    "LearnedPositionalEmbedding",
    "MLPAttention",
    "MatMul",
    "Multiply",
    "NegativeSamplingLoss",
    "Param",
    "Parameters",
    "PositionalEmbedding",
    "ReLU",
    "Recurrent",
    "ReluRNN",
    "Repeat",
    "Residual",
    "SelfAttention",
    "Sequences",
    "Sequential",
    "Shape",
    "Sigmoid",
    "SigmoidWithLoss",
    "Softmax",
    "SoftmaxWithLoss",
    "Stack",
    "Sum",
    "SwapAxes",
    "Tanh",
    "VariationalDropout",
    "end_to_end",
    "frozen_weights",
    "time_major",
]
