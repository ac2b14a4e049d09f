"""Taking the text out of a file: all of it for prose, and the right columns for a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import tee
from numbers import Integral

from xpnlp.errors import InputError, printable
from xpnlp.runtime.progress import logger
from xpnlp.text import cells as kinds
from xpnlp.text.frames import holds_parquet, parquet_rows, parquet_table
from xpnlp.text.rows import AS_PROSE, PLAIN_LINES
from xpnlp.text.sources import display_name, read_text
from xpnlp.text.tables import Column, Table, open_table, peek

_MAX_LISTED = 12


class _IfTable(tuple[str | int, ...]):
    """Columns that plain text need not have."""


def if_table(column: Column | None) -> Column:
    """Return the columns of one text for use on another, such as the text to validate on.

    A table must have them too, but plain text is read as it is.
    """
    return _IfTable(as_list(column))


def for_each_side(column: Column | None) -> tuple[Column, Column]:
    """Return the column of a file of sources, and that of a file of targets."""
    columns, kind = as_list(column), _IfTable if isinstance(column, _IfTable) else tuple
    if len(columns) > 2:
        raise InputError("two files take one column for both, or one for each")
    return kind(columns[:1]), kind(columns[-1:])


def as_list(column: Column | None) -> list[str | int]:
    """The columns that an argument names."""
    if column is None:
        return []
    items = list(column) if isinstance(column, list | tuple) else [column]
    if not all(isinstance(item, str | Integral) and not isinstance(item, bool) for item in items):
        raise InputError(f"column is {column!r:.40}, but takes headers, keys or numbers from 1")
    return [item if isinstance(item, str) else int(item) for item in items]  # type: ignore[arg-type]


def names_among(columns: Sequence[str | int]) -> list[str]:
    """Those that can only be a header's cell or a key, since they are no numbers."""
    return [item for item in columns if isinstance(item, str) and not item.isdecimal()]


def place_of(column: str | int, table: Table) -> int:
    """Where a column is, from 0. "en" also finds the nested key "translation.en"."""
    if isinstance(column, str):
        header, name = list(map(kinds.folded, table.header)), kinds.folded(column)
        places = (
            [place for place, cell in enumerate(table.header) if cell == column]
            or [place for place, cell in enumerate(header) if cell == name]
            or [place for place, cell in enumerate(header) if cell.endswith("." + name)]
        )
        if len(places) > 1:
            raise unclear(table, f"has several columns {column!r}", "name one by its number")
        if places:
            return places[0]
    if str(column).isdecimal() and 1 <= int(column) <= len(table.columns):
        return int(column) - 1
    raise unclear(table, f"has no column {column!r}", "name one of those with --column")


def describe(table: Table, places: Sequence[int]) -> str:
    """Some columns, as a message lists them: each by its number, and its header or first cell."""

    def one(place: int) -> str:
        if table.header and table.header[place]:
            return f"{place + 1} ({table.header[place]:.30})"
        return f"{place + 1} ({next(iter(table.columns[place]), '')[:30]!r})"

    more = ", ..." if len(places) > _MAX_LISTED else ""
    return printable(", ".join(map(one, places[:_MAX_LISTED]))) + more


def choice_note(table: Table, places: Sequence[int]) -> str:
    """The message that says which columns were chosen."""
    noun = "column" if len(places) == 1 else "columns"
    return f"{table.name}: reading {noun} {describe(table, places)}; --column names others"


def unclear(table: Table, problem: str, remedy: str) -> InputError:
    """An error that lists a table's columns."""
    listing = describe(table, range(len(table.columns)))
    return InputError(f"{table.name} {problem}; its columns are {listing}; {remedy}")


def usable_places(table: Table) -> list[int]:
    """The columns that are not empty, and that the header does not call ids or row numbers."""
    places = [place for place, column in enumerate(table.columns) if column]
    if not table.header:
        return places

    def is_id(place: int) -> bool:
        name, column = kinds.folded(table.header[place]), table.columns[place]
        if not name:
            return place == 0 and kinds.is_data(column)
        return bool(kinds.ID_NAME.fullmatch(name)) and not kinds.is_phrases(column)  # Indonesian.

    return [place for place in places if not is_id(place)]


class TextReader:
    """Reads files of prose or tables. It says once which columns it chose, if none is named."""

    def __init__(self, encoding: str, column: Column | None = None) -> None:
        self.encoding, self.wanted = encoding, as_list(column)
        self.is_quiet, self._takes_prose = False, isinstance(column, _IfTable)
        self._choices: set[tuple[object, ...]] = set()

    def pieces(self, path: str, *, line_for_row: bool = False) -> Iterator[str]:
        """A file's text, in pieces. Each cell of a table starts a line, or else each row does."""
        text = self._open(path)
        yield from self._lines(text, line_for_row) if isinstance(text, Table) else text

    def holds_prose(self, path: str) -> bool:
        """Whether all of a file is text. This uses up a pipe."""
        return not isinstance(self._open(path), Table)

    def _open(self, path: str) -> Table | Iterator[str]:
        if holds_parquet(path):
            return self._parquet(path, _text_places)
        pieces = read_text(path, self.encoding)
        if self.wanted == [PLAIN_LINES]:
            return pieces
        head, pieces = peek(pieces)
        table = open_table(path, head, pieces, names_among(self.wanted), bool(self.wanted))
        if self._takes_prose and table and table.delimiter and not self._has_wanted(table):
            table = open_table(path, head, pieces, [], is_expected=False)
        if table is not None:
            return table
        if self.wanted and head.strip() and not self._takes_prose:
            raise InputError(
                f"{display_name(path)} is no table with the column {self.wanted[0]!r}; for plain "
                "text, leave out --column"
            )
        return pieces

    def pairs(self, path: str) -> Iterator[list[str]]:
        """The source and the target in each row of a table."""
        if len(self.wanted) not in (0, 2):
            raise InputError(
                "one file of pairs takes two columns, as in --column SOURCE --column TARGET"
            )
        if holds_parquet(path):
            yield from filter(None, self._select(self._parquet(path, _pair_places), _pair_places))
            return
        head, pieces = peek(read_text(path, self.encoding))
        table = open_table(path, head, pieces, names_among(self.wanted), is_expected=True)
        if table is not None and len(table.columns) > 1:
            yield from filter(None, self._select(table, _pair_places))
        elif head.strip():
            raise _no_tab(display_name(path), _first_line_without_tab(head))

    def _lines(self, table: Table, line_for_row: bool) -> Iterator[str]:
        for cells in self._select(table, _text_places):
            if line_for_row:
                yield " ".join(" ".join(cells).split()) + "\n"
            else:
                yield "\n".join(cells) + "\n"

    def _parquet(self, path: str, choose: Callable[[Table], list[int]]) -> Table:
        table = parquet_table(path)
        if not table.header:  # It has no rows.
            return table
        return replace(table, rows=parquet_rows(table, self._places(table, choose)))

    def _places(self, table: Table, choose: Callable[[Table], list[int]]) -> list[int]:
        return [place_of(column, table) for column in self.wanted] or self._choose(table, choose)

    def _has_wanted(self, table: Table) -> bool:
        try:
            for column in self.wanted:
                place_of(column, table)
        except InputError:
            return False
        return True

    def _select(self, table: Table, choose: Callable[[Table], list[int]]) -> Iterator[list[str]]:
        """The wanted cells of each row. A blank row gives none."""
        if not any(table.columns):
            rows, probe = tee(table.rows)
            if not any(row.filled for row in probe):
                return
            table = replace(table, rows=rows)
            del probe  # Or it would keep every later row.
        places = self._places(table, choose)
        width, needed = len(table.columns), max(places) + 1
        # Further cells may follow a plain pair. Elsewhere they show that the columns have shifted.
        is_plain_pair = table.delimiter == "\t" and not table.header and places == [0, 1]
        textless = 0
        for row in table.rows:
            if not row.filled:
                yield []
                continue
            is_short, is_long = len(row.cells) < needed, any(map(str.strip, row.cells[width:]))
            if is_plain_pair and is_short:
                raise _no_tab(table.name, row.line)
            if not is_plain_pair and (is_short or is_long):
                raise InputError(
                    f"{table.name}, line {row.line}: expected {width} cells, but found "
                    f"{len(row.cells)}; put quotes around a cell that holds {table.delimiter!r}, "
                    f"or {AS_PROSE}"
                )
            chosen = [row.cells[place] for place in places]
            textless += not any(chosen)
            yield chosen
        if textless:
            self._say(f"{table.name}: {textless:,} rows have no text in {describe(table, places)}")

    def _choose(self, table: Table, choose: Callable[[Table], list[int]]) -> list[int]:
        places = choose(table)
        choice = (*table.header, *places)
        if choice not in self._choices and (table.header or len(places) < len(table.columns)):
            self._choices.add(choice)
            self._say(choice_note(table, places))
        return places

    def _say(self, message: str) -> None:
        if not self.is_quiet:
            logger.warning("%s", message)


def _first_line_without_tab(head: str) -> int:
    lines = enumerate(head.split("\n"), 1)
    return next((number for number, line in lines if line.strip() and "\t" not in line), 1)


def _no_tab(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: there is no tab; one file must have a source, a tab and a target "
        "on each line, or be a table of them; or give the two sides as two files"
    )


def _text_places(table: Table) -> list[int]:
    """The one column that is called "text", or that holds text, or sentences among short cells."""
    columns = table.columns
    if len(columns) == 1:
        return [0]
    named = [place for place, name in enumerate(table.header) if kinds.folded(name) == "text"]
    texts = [place for place in usable_places(table) if not kinds.is_data(columns[place])]
    phrases = [place for place in texts if kinds.is_phrases(columns[place])]
    sentences = [place for place in phrases if kinds.is_phrases(columns[place], words=4)]
    for places in (named, texts, phrases, sentences):
        if len(places) == 1:
            return places
    remedy = f"name one or more with --column, or {AS_PROSE}"
    raise unclear(table, "is a table with no one obvious column of text", remedy)


def _pair_places(table: Table) -> list[int]:
    """The source's column and the target's. Beside two columns of text, nothing else is a side."""
    columns, usable = table.columns, usable_places(table)
    names = [kinds.folded(name).rpartition(".")[-1] for name in table.header]
    sources, targets = (
        [place for place, name in enumerate(names) if pattern.fullmatch(name)]
        for pattern in (kinds.SOURCE_NAME, kinds.TARGET_NAME)
    )
    texts = [place for place in usable if not kinds.is_data(columns[place])]
    varied = [place for place in texts if not kinds.is_labels(columns[place])]
    if len(sources) == len(targets) == 1 and (sources[0] in varied or len(varied) < 2):
        return sources + targets
    if len(usable) == 2:
        return usable
    if not table.header:
        starts_with_label = 0 not in varied and 1 in varied
        if len(columns) == 2 or (texts[:2] == [0, 1] and not starts_with_label):
            return [0, 1]  # Further columns are notes, such as Tatoeba's credits.
        if len(usable) == 3 and not texts and kinds.is_row_numbers(columns[0]):
            return usable[1:]
    for places in (texts, varied):
        is_constant = {len(set(columns[place])) == 1 for place in places}
        if len(places) == 2 and len(is_constant) == 1:  # A lone constant is a note, not a side.
            return places
    remedy = "name the two, as in --column SOURCE --column TARGET"
    raise unclear(table, "has no obvious source and target", remedy)
