"""Reading files of scored word pairs and of analogies."""

import csv
import re
from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

from xpnlp.errors import InputError
from xpnlp.files import PathLike
from xpnlp.text.sources import read_text


class Pair(NamedTuple):
    first: str
    second: str
    score: float


class Analogy(NamedTuple):
    """words[0] is to words[1] as words[2] is to words[3]."""

    section: str
    words: tuple[str, ...]


class _Row(NamedTuple):
    line: int
    fields: list[str]


def read_benchmark(path: PathLike, encoding: str = "utf-8") -> list[Pair] | list[Analogy]:
    """A file holds pairs if most of its rows have a number after two words."""
    rows = _read_rows(path, encoding, None)
    scored = sum(_pair(row.fields) is not None for row in rows)
    return _pairs(path, rows) if 2 * scored >= len(rows) > 0 else _analogies(path, rows)


def read_pairs(path: PathLike, encoding: str = "utf-8", delimiter: str | None = None) -> list[Pair]:
    return _pairs(path, _read_rows(path, encoding, delimiter))


def read_analogies(path: PathLike, encoding: str = "utf-8") -> list[Analogy]:
    return _analogies(path, _read_rows(path, encoding, None))


def _read_rows(path: PathLike, encoding: str, delimiter: str | None) -> list[_Row]:
    """The fields of each line but for blank ones and # comments."""
    numbered = enumerate(re.split("\r\n|\r|\n", "".join(read_text(str(path), encoding))), 1)
    lines = {n: line for n, line in numbered if line.strip() and line.lstrip(' "')[:1] != "#"}
    if delimiter is None:
        questions = [line for line in lines.values() if not line.startswith(":")]
        common = (
            d for d in "\t;,|" if 2 * sum(x.count(d) >= 2 for x in questions) >= len(questions)
        )
        delimiter = next(common, " ")

    def split(line: str) -> list[str]:
        if delimiter == " " or (delimiter == "\t" and delimiter not in line):
            return line.split()
        fields = next(csv.reader([line], delimiter=delimiter[0], skipinitialspace=True))
        return [field.strip() for field in fields if field.strip()]

    try:
        rows = [_Row(n, fields) for n, line in lines.items() if (fields := split(line))]
    except csv.Error as error:
        raise InputError(f"{path} is not a benchmark: {error}") from None
    # A table saved by pandas or R starts each row with its number.
    if 2 * sum(len(row.fields) > 3 and row.fields[0].isdigit() for row in rows) > len(rows):
        return [_Row(line, fields[fields[0].isdigit() :] or fields) for line, fields in rows]
    return rows


def _numbers(fields: list[str]) -> Iterator[float]:
    for field in fields:
        try:
            number = float(field.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            continue
        if isfinite(number):
            yield number


def _pair(fields: list[str]) -> Pair | None:
    """The score is the first number after the words: SimLex-999 has a part of speech between."""
    score = next(_numbers(fields[2:]), None)
    return None if score is None else Pair(fields[0], fields[1], score)


def _pairs(path: PathLike, rows: list[_Row]) -> list[Pair]:
    pairs: list[Pair] = []
    width = 0
    for line, fields in rows:
        pair = _pair(fields)
        if pair and (not pairs or len(fields) == width):
            pairs.append(pair)
            width = len(fields)
        elif pairs:  # Before the first pair, it is a title or a header.
            raise InputError(
                f"{path}, line {line}: expected two words and a score, in {width} fields as on the "
                f"lines above, but found {' | '.join(fields)!r:.80}"
            )
    if not pairs:
        raise InputError(f"{path} has no line of two words and a score")
    return pairs


def _analogies(path: PathLike, rows: list[_Row]) -> list[Analogy]:
    analogies: list[Analogy] = []
    section = ""
    for line, fields in rows:
        if fields[0].startswith(":"):
            section = " ".join(fields).lstrip(": ")
        elif len(fields) == 4:
            analogies.append(Analogy(section, tuple(fields)))
        elif analogies:
            raise InputError(
                f"{path}, line {line}: expected four words, but found {' | '.join(fields)!r:.80}"
            )
    if not analogies:
        raise InputError(f"{path} has no line of two words and a score, or of four words")
    return analogies
