"""The files that one training run owns."""

from collections.abc import Sequence
from contextlib import ExitStack
from math import inf
from pathlib import Path
from typing import Self

from xpnlp.checks import checked_number
from xpnlp.errors import InputError
from xpnlp.io import kinds
from xpnlp.io.files import PathLike
from xpnlp.io.outputs import Output
from xpnlp.io.streams import is_stream
from xpnlp.runtime import checkpoint as checkpoints
from xpnlp.runtime.checkpoint import Checkpoint, Identity
from xpnlp.runtime.ranks import Ranks
from xpnlp.runtime.supervisor import Supervisor


def checkpoint_beside(output: PathLike) -> str:
    """Return where a run keeps its checkpoint by default."""
    return f"{output}.checkpoint"


class RunFiles:
    """A run's result, checkpoint, log and curve, any of which it may lack.

    Enter it before any work: rank 0 then claims each path, as `Output` describes. On the other
    ranks, which write nothing, `output`, `log` and `curve` are None. By default the checkpoint
    lies beside the output, which may replace a file of one of `output_kinds`.
    """

    def __init__(
        self,
        ranks: Ranks,
        *,
        output: PathLike | None = None,
        output_kinds: Sequence[str] = (),
        checkpoint: PathLike | None = None,
        log: PathLike | None = None,
        curve: PathLike | None = None,
        inputs: Sequence[PathLike] = (),
        resume: bool = False,
        overwrite: bool = False,
        checkpoint_minutes: float = 1.0,
    ) -> None:
        self.ranks, self.resume, self._overwrite = ranks, resume, overwrite
        self.checkpoint_minutes = checked_number(
            "checkpoint_minutes", checkpoint_minutes, float, 0, inf
        )
        if not checkpoint and output is not None and not is_stream(output):
            checkpoint = checkpoint_beside(output)
        if resume and not checkpoint:
            raise InputError("resume needs the output file or checkpoint that the run began with")
        files = [path for path in (output, checkpoint, log, curve) if path and not is_stream(path)]
        if len({Path(path).resolve() for path in files}) < len(files):
            raise InputError("the output, the log and the curve each need a path of their own")

        def own(path: PathLike | None, *own_kinds: str) -> Output | None:
            if path is None or not ranks.is_first:
                return None
            return Output(path, *own_kinds, inputs=inputs, overwrite=overwrite)

        self.output = own(output, *output_kinds)
        self.log, self.curve = own(log, kinds.LOG), own(curve, kinds.PICTURE)
        self._outputs = self.output, own(checkpoint, checkpoints.KIND), self.log, self.curve
        self._checkpoint_path, self._has_curve = checkpoint, curve is not None
        self.checkpoint: Checkpoint | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for output in filter(None, self._outputs):
                stack.enter_context(output)
            if self._checkpoint_path:
                path = self._checkpoint_path
                self.checkpoint = Checkpoint(path, self.ranks, self.resume, self._overwrite)
            self._claims = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._claims.close()

    @property
    def resumes(self) -> bool:
        """Whether the run goes on from a checkpoint."""
        return self.checkpoint is not None and self.checkpoint.resumes

    def supervisor(self, identity: Identity) -> Supervisor:
        """Return the supervisor of a run that has this checkpoint."""
        # Saving also draws the curve.
        minutes = self.checkpoint_minutes if self.checkpoint or self._has_curve else inf
        return Supervisor(self.checkpoint, minutes, identity, self.ranks)
