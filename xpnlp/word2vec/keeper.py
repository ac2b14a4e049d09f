"""The one way to a model's weights, so that a run copies its tables back only if they are used."""

import os
import threading
from collections.abc import Callable
from weakref import WeakSet

from xpnlp.word2vec.weights import Weights


class Keeper:
    """Holds a model's weights. Until a script has had them, they may be behind a run's tables.

    A script may keep any array that it has had, and read or change it unseen. So from then on the
    weights are brought up to date at once.
    """

    def __init__(self, weights: Weights, is_lent: bool = False) -> None:
        self._weights, self.is_lent = weights, is_lent
        self._update: Callable[[], None] | None = None
        self._lock = threading.RLock()

    @property
    def words(self) -> int:
        """The size of the vocabulary, which is never behind."""
        return len(self._weights.wv)

    @property
    def is_behind(self) -> bool:
        """Whether an update is waiting. If so, nothing has touched the weights since it came."""
        return self._update is not None

    def lend(self) -> Weights:
        """Return the weights, up to date, to a caller that may keep them."""
        self.is_lent = True
        return self.current()

    def current(self) -> Weights:
        """Return the weights, up to date, to a caller that passes no part of them to a script."""
        if self.is_behind:
            with self._lock:
                if self._update is not None:  # Another thread may have come first.
                    self._update()
                    self._update = None
        return self._weights

    def replace(self, weights: Weights, is_lent: bool = False) -> None:
        """Hold these weights from now on."""
        if weights is not self.current():
            self._weights, self.is_lent = weights, is_lent

    def update(self, write: Callable[[Weights], None]) -> None:
        """Have `write` change the weights before they are next seen, in place of any waiting."""
        with self._lock:
            self._update = lambda: write(self._weights)
        _updated.add(self)
        if self.is_lent:
            self.current()

    def drop_update(self) -> None:
        """Leave the weights as they are."""
        with self._lock:
            self._update = None


def _update_all() -> None:
    for keeper in list(_updated):
        keeper.current()


_updated: WeakSet[Keeper] = WeakSet()
if hasattr(os, "register_at_fork"):  # A child cannot reach its parent's GPU.
    os.register_at_fork(before=_update_all)
