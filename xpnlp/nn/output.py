"""The last layer of a model with a large vocabulary."""

from typing import Any

from xpnlp import ops
from xpnlp.backend import Array, Namespace
from xpnlp.nn.basic import Affine, MatMul
from xpnlp.nn.layer import Cache, Layer
from xpnlp.nn.losses import SoftmaxWithLoss, times
from xpnlp.ops.cross_entropy import cross_entropy, scores_at_once
from xpnlp.ops.elementwise import add_into

_MIN_ROWS = 192


class AffineSoftmaxWithLoss(Layer):
    """An Affine or a MatMul and then SoftmaxWithLoss, without ever holding all the scores.

    Rows are taken in parts that stay in the cache. So `forward` must find each part's gradients
    while it has the scores, and `backward` only hands them on.
    """

    def __init__(self, xp: Namespace, affine: MatMul, smoothing: float = 0.0) -> None:
        super().__init__(xp)
        self.affine = affine
        self.loss = SoftmaxWithLoss(xp, smoothing)

    @property
    def classes(self) -> int:
        """The number of scores in a row."""
        return self.affine.weight.data.shape[1]

    def forward(self, x: Array, targets: Array) -> tuple[Array, Cache]:
        """Return the loss for x of (..., inputs) and ids of (...). The cache is its gradients."""
        weight = self.affine.weight.data
        bias = self.affine.bias.data if isinstance(self.affine, Affine) else None
        ids, shares = self.loss.weigh(targets, x, self.classes)
        rows, parts = ops.as_rows(x), self._parts(x)
        factor, transposed = (ops.prepared(w) if len(parts) > 1 else w for w in (weight, weight.T))
        drows, dweight = ops.empty(rows.shape, x), ops.zeros_like(weight)
        loss = dbias = 0
        for part in parts:
            scores = dscores = ops.matmul(rows[part], factor, bias)
            losses = cross_entropy(scores, ids[part], shares[part], self.loss.smoothing, dscores)
            loss = loss + losses.sum()
            if bias is not None:
                dbias = dbias + ops.sum_rows(dscores)
            ops.add_matmul(dweight, rows[part].T, dscores)
            ops.matmul(dscores, transposed, out=drows[part])
            del scores, dscores  # The next part takes their memory.
        return loss, (drows.reshape(x.shape), dweight, dbias)

    def backward(self, dloss: Any, cache: Cache) -> Array:
        """Add to the parameters' gradients, and return that of x."""
        dx, dweight, dbias = cache
        add_into(self.affine.weight.grad, times(dweight, dloss))
        if isinstance(self.affine, Affine):
            self.affine.bias.grad += times(dbias, dloss)
        return times(dx, dloss)

    def losses(self, x: Array, targets: Array, smoothing: float = 0.0) -> Array:
        """Return the loss of each target, and 0 where it is ignored. There is no backward."""
        ids, shares = self.loss.weigh(targets, x, self.classes)
        rows, counts = ops.as_rows(x), self.xp.astype(shares > 0, x.dtype)
        losses = [
            cross_entropy(self.affine(rows[part]), ids[part], counts[part], smoothing, None)
            for part in self._parts(x)
        ]
        return self.xp.concat(losses).reshape(targets.shape)

    def _parts(self, x: Array) -> list[slice]:
        """Each part reads the whole weight, so a wide one calls for more rows."""
        size, classes = self.affine.weight.data.shape
        rows, rows_at_once = x.size // size, max(scores_at_once(x) // classes, _MIN_ROWS, size)
        count = max(rows // rows_at_once, 1)
        return [slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]
