"""Normalisation, ordering and listing of the names that users type."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePath


def normalise_name(name: str) -> str:
    """Remove differences of case, whitespace and Unicode form from a name.

    Parameters
    ----------
    name : str
        Name of a line, class, file or target.

    Returns
    -------
    str
        Key under which equivalent spellings compare equal.
    """
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def normalise_heading(heading: str) -> str:
    """Apply `normalise_name` and remove punctuation.

    Parameters
    ----------
    heading : str
        Column heading or key.

    Returns
    -------
    str
        Comparison key; ``"X (m)"`` gives ``"xm"``.
    """
    return re.sub(r"[\W_]+", "", normalise_name(heading))


def compute_natural_sort_key(text: str) -> list[tuple[int, str]]:
    """Compute a case-insensitive sort key that orders ``line2`` before ``line10``.

    Parameters
    ----------
    text : str
        Name to sort.

    Returns
    -------
    list of tuple
        Alternating keys of the non-digit and digit runs.
    """
    runs = re.findall(r"([^0-9]*)([0-9]*)", text.casefold())
    return [key for word, digits in runs for key in ((0, word), (int(digits or -1), ""))]


def match_names(queries: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Resolve user-typed names against known names.

    Parameters
    ----------
    queries : iterable of str
        Names that may differ in case, white space, file suffix or leading zeros.
    names : sequence of str
        The known names.

    Returns
    -------
    dict of str to str
        The known name for each query that has exactly one match.
    """
    exact_names = set(names)
    names_by_key: dict[str, set[str]] = {}
    for name in names:
        names_by_key.setdefault(normalise_name(name), set()).add(name)
        if name.isdecimal():  # spreadsheets convert 007 to 7
            names_by_key.setdefault(name.lstrip("0") or "0", set()).add(name)
    resolved = {}
    for query in queries:
        key = normalise_name(query)
        stem = key.removesuffix(PurePath(key).suffix)
        matches = {query} if query in exact_names else names_by_key.get(key)
        if matches is None and key[len(stem) + 1 : len(stem) + 2].isalpha():
            matches = names_by_key.get(stem)
        if matches is not None and len(matches) == 1:
            (resolved[query],) = matches
    return resolved


def format_name_list(names: Sequence[str], max_count: int = 3) -> str:
    """Join the first names of a list, for a message.

    Parameters
    ----------
    names : sequence of str
        The names.
    max_count : int, default 3
        Names after this count are only counted.

    Returns
    -------
    str
        Such as ``"a, b, c and 4 more"``.
    """
    omitted_count = len(names) - max_count
    return ", ".join(names[:max_count]) + (f" and {omitted_count} more" * (omitted_count > 0))


def format_count(count: int, noun: str) -> str:
    """Join a count and a noun with a regular plural, for a message.

    Parameters
    ----------
    count : int
        The number of items.
    noun : str
        The singular.

    Returns
    -------
    str
        Such as ``"1 target"`` or ``"2 targets"``.
    """
    return f"{count} {noun}{'s' * (count != 1)}"
