"""Options that several commands take."""

from typing import Annotated

import typer

Backend = Annotated[
    str | None, typer.Option(help="numpy, cupy or auto. [default: XPNLP_BACKEND, else auto]")
]
Encoding = Annotated[str, typer.Option(help="Of files without a byte-order mark.")]
Workers = Annotated[int, typer.Option(help="Threads; -1: every core.")]
