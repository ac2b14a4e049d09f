"""The last layer of a model with a large vocabulary."""

from typing import Any

from xpnlp import ops
from xpnlp.backend import Array, Namespace, on_host
from xpnlp.nn.basic import Affine
from xpnlp.nn.layer import Cache, Layer
from xpnlp.nn.losses import SoftmaxWithLoss, times
from xpnlp.ops.cross_entropy import cross_entropy
from xpnlp.ops.elementwise import add_into

_CPU_SCORES, _GPU_SCORES = 1 << 21, 1 << 27
_MIN_ROWS = 192


class AffineSoftmaxWithLoss(Layer):
    """An Affine and then SoftmaxWithLoss, without ever holding all the scores.

    Rows are taken in parts that stay in the cache. So `forward` must find each part's gradients
    while it has the scores, and `backward` only hands them on.
    """

    def __init__(self, xp: Namespace, affine: Affine, smoothing: float = 0.0) -> None:
        super().__init__(xp)
        self.affine = affine
        self.loss = SoftmaxWithLoss(xp, smoothing)

    def forward(self, x: Array, targets: Array) -> tuple[Array, Cache]:
        weight, bias = self.affine.weight.data, self.affine.bias.data
        ids, shares = self.loss.weigh(targets, x, bias.size)
        rows, parts = ops.as_rows(x), self._parts(x)
        factors = [ops.prepared(w) if len(parts) > 1 else w for w in (weight, weight.T)]
        drows, dweight = ops.empty(rows.shape, x), ops.zeros_like(weight)
        loss = dbias = 0
        for part in parts:
            scores = dscores = ops.matmul(rows[part], factors[0], bias)
            losses = cross_entropy(scores, ids[part], shares[part], self.loss.smoothing, dscores)
            loss, dbias = loss + losses.sum(), dbias + ops.sum_rows(dscores)
            ops.add_matmul(dweight, rows[part].T, dscores)
            ops.matmul(dscores, factors[1], out=drows[part])
            del scores, dscores  # The next part takes their memory.
        return loss, (drows.reshape(x.shape), dweight, dbias)

    def backward(self, dloss: Any, cache: Cache) -> Array:
        dx, dweight, dbias = (times(gradient, dloss) for gradient in cache)
        add_into(self.affine.weight.grad, dweight)
        self.affine.bias.grad += dbias
        return dx

    def losses(self, x: Array, targets: Array, smoothing: float = 0.0) -> Array:
        """The loss of each target, and 0 where it is ignored. There is no backward."""
        ids, shares = self.loss.weigh(targets, x, self.affine.bias.data.size)
        rows, counts = ops.as_rows(x), self.xp.astype(shares > 0, x.dtype)
        losses = [
            cross_entropy(self.affine(rows[part]), ids[part], counts[part], smoothing, None)
            for part in self._parts(x)
        ]
        return self.xp.concat(losses).reshape(targets.shape)

    def _parts(self, x: Array) -> list[slice]:
        """Each part reads the whole weight, so a wide one calls for more rows."""
        size, classes = self.affine.weight.data.shape
        rows, scores = x.size // size, _CPU_SCORES if on_host(x) else _GPU_SCORES
        count = max(rows // max(scores // classes, _MIN_ROWS, size), 1)
        return [slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]
