"""The words of captions, and those of a prompt that a model never saw."""

import re
from collections.abc import Collection, Iterable

_WITHOUT_SUBJECT = frozenset(
    re.split(" ", "a an and are as at by for from in is it its of on or some the there to with")
)


def words_of(texts: Iterable[str]) -> list[str]:
    """Each once, in lower case and in order."""
    found = (word for text in texts for word in re.findall(r"[^\W\d_]+", text.casefold()))
    return list(dict.fromkeys(found))


def unknown_words(prompt: str, known: Collection[str]) -> list[str]:
    """A plural counts as its singular."""

    def forms(word: str) -> set[str]:
        plurals = {word + "s", word + "es", word.removesuffix("y") + "ies"}
        return {word, *plurals, *(word.removesuffix(s) for s in ("s", "es")), word[:-3] + "y"}

    words = [word for word in words_of([prompt]) if word not in _WITHOUT_SUBJECT]
    return [word for word in words if forms(word).isdisjoint(known)]
