"""Infer the quantity and the unit of a response from its column name."""

import re

from ratscli.data.column_patterns import split_words

_UNIT = r"[kmµμun]?g|grams?|lbs?|[mµμu]?l|[cmµμu]m\^?[23²³]?|%|pct|percent"
_UNIT_SUFFIX = re.compile(rf"(?i)(.+?)(?:\s*[(\[]((?:{_UNIT})(?:/\w+)*)[)\]]|[\s_.]+({_UNIT}))")
_PERCENT_WORDS = frozenset({"pct", "perc", "percent", "percentage"})
_WEIGHT_WORDS = frozenset({"weight", "weights", "wt", "bw", "bodyweight", "mass"})
_NON_BODY_WEIGHT_WORDS = frozenset(
    {"tumor", "tumour", "food", "feed", "dry", "fat", "lean", "gain", "loss", "change", "delta"}
)


def split_unit(name: str) -> tuple[str, str]:
    """Return the quantity and the unit of a name such as 'Weight (g)' or 'food_g'.

    The unit is empty if the name gives none.
    """
    if not (match := _UNIT_SUFFIX.fullmatch(name)):
        return name, ""
    unit = match[2] or match[3]
    return match[1], "%" if unit.casefold() in ("pct", "percent") else unit


def is_percentage(name: str) -> bool:
    """Return whether `name` is that of a percentage, like 'closure%' or 'ViabilityPct'."""
    return "%" in name or not _PERCENT_WORDS.isdisjoint(split_words(name))


def is_body_weight(name: str) -> bool:
    """Return whether `name` is a body weight, like 'BW', and not, say, 'tumor weight'."""
    tokens = set(split_words(name))
    return bool(tokens & _WEIGHT_WORDS) and not tokens & _NON_BODY_WEIGHT_WORDS
