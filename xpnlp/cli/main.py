"""The `xpnlp` command: its groups, and how it ends on a user's mistake."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from typing import Any, NoReturn

import typer

from xpnlp.cli import demo, embed, info, job, lm, seq2seq, thesaurus, train_vectors, use_vectors
from xpnlp.errors import XpnlpError, printable
from xpnlp.runtime.signals import ENDING_SIGNALS

app = typer.Typer(
    help="Train word vectors, language models and translators on your own text, on a CPU or a GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(info.info)
app.command()(thesaurus.thesaurus)
vectors = typer.Typer(help="Make, query, score and draw word vectors.", no_args_is_help=True)
vectors.add_typer(train_vectors.app)
vectors.add_typer(use_vectors.app)
vectors.add_typer(embed.app)
app.add_typer(vectors, name="vectors")
app.add_typer(lm.app, name="lm")
app.add_typer(seq2seq.app, name="seq2seq")


def main() -> None:
    """Run the command in `sys.argv`, and exit."""
    atexit.register(gc.freeze)  # Python's last search for cycles would take a tenth of a second.
    warnings.showwarning = _show_warning
    for stream in sys.stdout, sys.stderr:  # xpnlp reads UTF-8, so it must write that in any locale.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Unwinding, rather than dying on the spot, removes a half-written temporary file.
    for number in ENDING_SIGNALS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    job.refuse_lone_copies()
    try:
        app(prog_name="xpnlp")
    except SystemExit as stop:
        if stop.code:
            job.end_others("stopped by a signal; --resume goes on from the last checkpoint")
        raise
    except KeyboardInterrupt:  # Typer catches only one that comes after it has built the commands.
        sys.exit(128 + signal.SIGINT)
    except XpnlpError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        _fail(f"out of memory ({error}); choose a smaller vocabulary, model or batch")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {printable(str(message))}", file=sys.stderr)


def _fail(message: str) -> NoReturn:
    job.end_others(line := f"error: {printable(message)}")
    sys.exit(line)
