"""The cells of a TSV file. A spreadsheet may have put quotes around some, and corpora do not."""

import re
from collections.abc import Iterable, Iterator

from xpnlp.text.running import Spool

_CELL = '(?:"(?:[^"]|"")*+"|[^"\t]*+)'
_ROW, _CELLS = re.compile(f"(?:{_CELL}\t)*+"), re.compile(f"({_CELL})\t")


def rows_of(lines: Iterable[str]) -> Iterator[list[str]]:
    with Spool(line.rstrip("\r\n") + "\t\n" for line in lines) as spool:
        is_quoted = _is_quoted(row[:-1] for row in spool)
        for row in spool:
            yield list(map(_unquoted, _CELLS.findall(row))) if is_quoted else row[:-2].split("\t")


def _is_quoted(rows: Iterable[str]) -> bool:
    """Whether a CSV writer explains every quote: it quoted all text, or only where it had to."""
    all_text = only_needed = True
    for row in rows:
        if not _ROW.fullmatch(row):
            return False
        for cell in _CELLS.findall(row):
            if cell.startswith('"'):
                only_needed &= any(mark in cell[1:-1] for mark in '",\t')
            else:
                all_text &= not any(map(str.isalpha, cell))
    return all_text or only_needed


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if cell.startswith('"') else cell
