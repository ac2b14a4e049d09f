"""Brings each stretch of a corpus to the GPU while the one before it trains."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from xpnlp.backend import Array

_PINNED_IDS = 1 << 22  # Memory is slow to pin, so a stretch passes through a little of it.


class StretchUploads:
    """Uploads `spans` of int32 ids on a thread and a stream of its own.

    With `keeps`, each stays on the device once it is there.
    """

    def __init__(self, ids: Any, spans: Sequence[slice], keeps: bool) -> None:
        import cupy

        self._ids, self._spans, self._keeps = ids, spans, keeps
        self._stream = cupy.cuda.Stream(non_blocking=True)  # Or it would wait for the null stream.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="xpnlp")
        self._uploads: dict[int, Future[Array]] = {}

    def fetch(self, stretch: int, following: int | None) -> Array:
        """Return a stretch's ids once they have arrived, and start on those of the following."""
        self._start(stretch)
        if following is not None:
            self._start(following)
        return (self._uploads[stretch] if self._keeps else self._uploads.pop(stretch)).result()

    def _start(self, stretch: int) -> None:
        import cupy

        if stretch in self._uploads:
            return
        span = self._spans[stretch]
        target = cupy.empty(span.stop - span.start, np.int32)
        # CuPy's pool hands out memory that work queued on the current stream may still be using.
        is_free = cupy.cuda.get_current_stream().record()
        self._uploads[stretch] = self._thread.submit(self._copy, span, target, is_free)

    def _copy(self, span: slice, target: Array, is_free: Any) -> Array:
        import cupyx

        with target.device:  # Each thread has its own current device.
            pinned = cupyx.empty_pinned(min(len(target), _PINNED_IDS), np.int32)
            self._stream.wait_event(is_free)
            for start in range(0, len(target), _PINNED_IDS):
                part = target[start : start + _PINNED_IDS]
                staged, first = pinned[: len(part)], span.start + start
                staged[...] = self._ids[first : first + len(part)]
                part.data.copy_from_host_async(staged.ctypes.data, staged.nbytes, self._stream)
                # Only after this may `pinned` change, or another stream read `part`.
                self._stream.record().synchronize()
        return target
