"""`xpnlp thesaurus`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from xpnlp.cli.output import Json, print_json
from xpnlp.errors import InputError, printable

if TYPE_CHECKING:
    from xpnlp.thesaurus import Sense

_HEADINGS = {"hypernyms": "is a", "hyponyms": "kinds", "parts": "parts", "wholes": "part of"}
_MOST_SHOWN = 12


def thesaurus(
    word: Annotated[str, Argument(help="In English or Chinese.")], json: Json = False
) -> None:
    """Show a word's senses in WordNet, with their synonyms, kinds and parts."""
    from rich.console import Console
    from rich.text import Text
    from rich.tree import Tree

    from xpnlp import Thesaurus

    senses = Thesaurus().senses(word)
    if not senses:
        raise InputError(f"{word!r} is not in WordNet")
    if json:
        print_json([_facts(sense) for sense in senses])
        return
    tree = Tree(Text(printable(word), style="bold"))
    for sense in senses:
        branch = tree.add(Text.assemble((sense.name, "bold"), "  ", sense.definition))
        branch.add(Text(f"words: {', '.join(sense.words)}"))
        for relation, heading in _HEADINGS.items():
            is_chain = relation == "hypernyms"
            names = [_name(s) for s in (_ancestors(sense) if is_chain else sense.related(relation))]
            if len(names) > _MOST_SHOWN and not is_chain:
                names[_MOST_SHOWN:] = [f"and {len(names) - _MOST_SHOWN} more"]
            if names:
                branch.add(Text(f"{heading}: {(' > ' if is_chain else ', ').join(names)}"))
    Console().print(tree)


def _name(sense: "Sense") -> str:
    return (sense.words or sense.english)[0]  # Not every sense has a Chinese word.


def _ancestors(sense: "Sense") -> list["Sense"]:
    """One line of hypernyms up to the top. WordNet 3.0 has a loop among its verbs."""
    line = {sense.name: sense}
    while above := [s for s in sense.related("hypernyms") if s.name not in line]:
        sense = line[above[0].name] = above[0]
    return list(line.values())[1:]


def _facts(sense: "Sense") -> dict[str, Any]:
    related = {relation: [s.name for s in sense.related(relation)] for relation in _HEADINGS}
    return {"name": sense.name, "definition": sense.definition, "words": sense.words, **related}
