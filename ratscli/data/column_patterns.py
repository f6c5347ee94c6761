"""Patterns in column names and labels: roles, time units, clusters and sort order."""

import re
import unicodedata
from collections.abc import Sequence

# The canonical name of a time unit, keyed by each spelling. "time" stands for an unknown unit.
UNITS = {
    spelling: unit
    for unit, spellings in {
        "second": "sec secs second seconds",
        "minute": "min mins minute minutes",
        "hour": "h hr hrs hour hours",
        "day": "d day days wd pnd dpi",
        "week": "w wk wks week weeks",
        "month": "mo month months",
        "year": "yr yrs year years",
        "time": "t time times timepoint",
    }.items()
    for spelling in spellings.split()
}

# The words that suggest each role. If a name has several roles, as "rat weight" does, the first
# role listed takes precedence.
_ROLE_VOCABULARY = {
    "response": "weight weights wt bw bodyweight mass volume vol size length height diameter area"
    " width breadth depth thickness circumference distance response value measurement"
    " observation outcome score y dv",
    "time": " ".join(UNITS),
    "group": "group grp treatment treat trt tx arm diet condition genotype drug",
    "calendar": "date age visit occasion elapsed",
    "trait": "sex gender strain dose cage litter batch cohort site block study experiment",
    "subject": "id subject subj rat rats mouse mice animal animals chick tree plant pig cow calf"
    " fish bird pup well patient participant person child individual sample eartag ear name"
    " mouseid ratid animalid subjectid patientid sampleid subjid usubjid",
    "row": "rownames row index unnamed",
}
_ROLE_WORDS = {role: frozenset(text.split()) for role, text in _ROLE_VOCABULARY.items()}
ANIMAL_PLURALS = frozenset({"mice", "rats", "animals", "fish"})
_COUNT_WORDS = frozenset({"count", "total", "alive", "per"})
_COUNT_PREFIXES = frozenset({"n", "no", "nr", "nb", "num", "number"})
TIME_ROLES = ("time", "calendar")
# A well of a plate with up to 384 wells, such as A1 or P24.
WELL = re.compile(r"([A-P])0?([1-9]|1[0-9]|2[0-4])")
# An instrument's own readings. The last alternative is a temperature at a wavelength, whose
# degree sign may be garbled.
INSTRUMENT_PATTERN = (
    r"\b(temp(erature?)?|humidity|pressure|cycle)\b|^t\S? ?°|^t[^\w .#/-]{0,3} \d+$"
)
_HOUSING_NOUNS = ("cage", "pen", "tank")
_BATCH_NOUNS = ("plate", "batch", "block", "experiment", "expt")
_CLUSTER_NOUNS = (*_HOUSING_NOUNS, *_BATCH_NOUNS, "litter", "dam", "nest", "donor")


def to_distinct_list(names: str | Sequence[str] | None) -> list[str]:
    """Return the value of a repeatable option as a list without duplicates; [] for None."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))


def normalize_name(name: str) -> str:
    """Return `name` case-folded, and without whitespace, underscores and '#'."""
    return re.sub(r"[\s_#]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_matching_names(name: str, names: Sequence[str]) -> list[str]:
    """Return `name` if it is in `names`, or else those that equal it once normalized."""
    if name in names:
        return [name]
    return [other for other in names if normalize_name(other) == normalize_name(name)]


def split_words(name: str) -> list[str]:
    """Return the lowercase words of `name`, split at non-letters and at camelCase boundaries."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def _strip_brackets(name: str) -> str:
    """Return `name` up to its first bracket, such as 'Weight ' for 'Weight (g)'."""
    return re.sub(r"(?<=.)[(\[].*", "", name)


def infer_role(name: str) -> str | None:
    """Return the role that the column name `name` suggests, ignoring a unit in brackets.

    The role is 'response', 'time', 'group', 'calendar', 'trait', 'subject', 'count' (of animals)
    or 'row' (a row number). Return None if the name suggests none.
    """
    name_words = split_words(_strip_brackets(name))
    # A single letter means something only alone: 'd' is a day, but 'I.D.' is an ID.
    keywords = [word for word in name_words if len(word) > 1] + ["".join(name_words)]
    role = next((role for role, words in _ROLE_WORDS.items() if words.intersection(keywords)), None)
    return "count" if role == "subject" and _is_count_name(name_words) else role


def _is_count_name(name_words: list[str]) -> bool:
    """Return True for 'n_mice' and 'animal count', and False for 'mouse no.' and 'No. animal'."""
    has_plural = not ANIMAL_PLURALS.isdisjoint(name_words)
    has_prefix = name_words[0] in _COUNT_PREFIXES
    return not _COUNT_WORDS.isdisjoint(name_words) or (has_plural and has_prefix)


def find_time_unit(name: str) -> str | None:
    """Return the time unit in `name`, such as 'hour' for 'Time (h)', or None."""
    units = [UNITS.get(word) for word in split_words(re.sub(r"[(\[]s[)\]]", " sec", name))]
    return next((unit for unit in units if unit not in (None, "time")), None)


def _is_identifier_name(name: str, nouns: tuple[str, ...]) -> bool:
    """Return whether `name` identifies one of `nouns`: 'Cage no.' does, 'cage weight' does not."""
    pattern = f"(home)?({'|'.join(nouns)})s?(id|no|nr|num|number|code|name|label)?"
    return re.fullmatch(pattern, "".join(split_words(_strip_brackets(name)))) is not None


def is_cluster_name(name: str) -> bool:
    """Return whether `name` is that of a cluster column, such as 'cage', 'plate' or 'litter'."""
    return _is_identifier_name(name, _CLUSTER_NOUNS)


def is_housing_name(name: str) -> bool:
    """Return whether `name` is that of a column of cages, pens or tanks."""
    return _is_identifier_name(name, _HOUSING_NOUNS)


def get_natural_sort_key(label: str) -> tuple[list[str | float], str]:
    """Return a sort key that orders numbers by value, so 'dose 2' precedes 'dose 10'."""
    if label.isascii() and label.isdigit():  # a fast path with the same result
        return ["", float(label), ""], label
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", label.casefold())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)], label


def strip_id_number(label: str) -> str:
    """Return `label` without its trailing number, such as 'Mutant' for 'Mutant-1'."""
    return re.sub(r"(?<=[^-_ .#/\d])[-_ .#/]*\d+$|(?<=\d)[-_ .#/]+\d+$", "", label)


def get_label_pattern(label: str) -> str:
    """Return `label` with each word as 'a' and each number as '0': 'a-0' for 'Mutant-12'."""
    return re.sub(r"[0-9]+", "0", re.sub(r"[^\W\d]+", "a", label))
