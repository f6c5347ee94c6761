"""Parse dose labels such as 'Drug 0.5 mg/kg', and sort labels by dose."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from ratscli.data.column_patterns import get_natural_sort_key

# Patterns match casefolded text, in which the micro sign is the Greek letter mu.
_SI_EXPONENTS = {"p": -12, "n": -9, "u": -6, "μ": -6, "mc": -6, "m": -3, "d": -1, "": 0, "k": 3}
_SI_PREFIX = "|".join(_SI_EXPONENTS)
_AMOUNT = r"(?P<amount>(?:\d+(?:[.,]\d+)?|(?<!\w)[.,]\d+)(?:e[-+]?\d\d?)?)"
_DOSE_WITH_SI_UNIT = re.compile(
    rf"(?P<prefix>.*?)(?<![\d.,]){_AMOUNT}\s*(?P<scale>{_SI_PREFIX})(?P<unit>g|mol|m|l|iu|u)"
    rf"(?:\s*/\s*(?P<per_scale>{_SI_PREFIX})(?P<per_unit>g|l))?(?![^\W\d_])(?P<suffix>.*)"
)
_DOSE_WITHOUT_SI_UNIT = re.compile(rf"(?P<prefix>\D*?){_AMOUNT}(?P<suffix>(?:\D+\d?)?)")
_AMOUNT_WITH_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d\d0")


@dataclass(frozen=True)
class Dose:
    """An amount in the label's unit. Doses with equal `series` are comparable."""

    amount: Decimal
    unit_exponent: int  # the label's unit is 10**unit_exponent base units
    series: str  # the label without its amount, SI prefixes, case and spaces

    def convert_amount(self, unit_exponent: int = 0) -> float:
        """Return the amount in units of 10**`unit_exponent` base units."""
        return float(self.amount.scaleb(self.unit_exponent - unit_exponent))


def parse_doses(labels: Sequence[str]) -> list[Dose | None]:
    """Return the dose in each label of one column, or None for a label without one.

    The comma in '1,500' is a thousands separator unless another label has a decimal comma.
    """
    matches = [
        _DOSE_WITH_SI_UNIT.fullmatch(label) or _DOSE_WITHOUT_SI_UNIT.fullmatch(label)
        for label in map(str.casefold, labels)
    ]
    amounts = (match["amount"] for match in matches if match)
    has_decimal_comma = any(
        "," in text and not _AMOUNT_WITH_THOUSANDS.fullmatch(text) for text in amounts
    )
    return [_build_dose(match, has_decimal_comma) if match else None for match in matches]


def _build_dose(match: re.Match[str], has_decimal_comma: bool) -> Dose:
    """Return the Dose in `match`. Without `has_decimal_comma`, a comma separates thousands."""
    parts = defaultdict(str, match.groupdict(""))
    series = "".join(parts[name] for name in ("prefix", "unit", "per_unit", "suffix"))
    return Dose(
        Decimal(parts["amount"].replace(",", "." if has_decimal_comma else "")),
        _SI_EXPONENTS[parts["scale"]] - _SI_EXPONENTS[parts["per_scale"]],
        "".join(series.split()),
    )


def sort_labels(labels: Sequence[str]) -> list[str]:
    """Return `labels` in natural order, with each series of comparable doses in ascending order.

    A series is permuted within its own indices, so no other label moves.
    """
    natural_order = sorted(labels, key=get_natural_sort_key)
    series_amounts: dict[str, dict[int, float]] = defaultdict(dict)
    for index, dose in enumerate(parse_doses(natural_order)):
        if dose:
            series_amounts[dose.series][index] = dose.convert_amount()
    sorted_labels = natural_order.copy()
    for amounts in series_amounts.values():
        for target, source in zip(amounts, sorted(amounts, key=amounts.__getitem__), strict=True):
            sorted_labels[target] = natural_order[source]
    return sorted_labels
