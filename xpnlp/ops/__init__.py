"""Array operations. Each has one plain `xp` definition, and picks a kernel where one is faster."""

from xpnlp.ops.scatter import scatter_add

__all__ = ["scatter_add"]
