"""Options that several commands take."""

from typing import Annotated

import typer

Backend = Annotated[
    str | None, typer.Option(help="numpy, cupy or auto. [default: XPNLP_BACKEND, else auto]")
]
Encoding = Annotated[str, typer.Option(help="Of files without a byte-order mark.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from OUTPUT.checkpoint.")]
CheckpointMinutes = Annotated[float, typer.Option(help="Between checkpoints.")]
Distributed = Annotated[
    bool, typer.Option("--distributed", help="Train one model on all the ranks of mpiexec.")
]
Workers = Annotated[int, typer.Option(help="Threads; -1: every core.")]
