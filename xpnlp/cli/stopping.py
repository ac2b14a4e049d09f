"""What a training command says when Ctrl-C stops it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xpnlp.errors import printable
from xpnlp.runtime.launch import launched


@contextmanager
def offering_resume(output: str) -> Iterator[None]:
    """Inside, Ctrl-C prints how to go on, if the run has left a checkpoint."""
    from xpnlp.runtime.run_files import checkpoint_beside

    try:
        yield
    except KeyboardInterrupt:
        checkpoint = Path(checkpoint_beside(output))
        if checkpoint.exists() and launched().size == 1:  # A job of ranks says so as it ends.
            line = f"Stopped. The same command with --resume goes on from {checkpoint}"
            print(printable(line), file=sys.stderr)
        raise
