"""The output of `rats variants`."""

import pandas as pd

from ratscli.model.specification.variants import VARIANTS
from ratscli.reporting.tables.document import DefinitionList, Document, Part, to_records
from ratscli.reporting.tables.preamble import prevent_breaks_in_clauses

NAME_WIDTH = 20  # characters to which each name is padded, so that the summaries align


def build_variants_document() -> Document:
    """Return the name, summary and equation of every variant."""
    frame = pd.DataFrame(
        {"variant": variant.name, "summary": variant.summary, "equation": variant.equation}
        for variant in VARIANTS.values()
    )

    def list_parts() -> list[Part]:
        parts: list[Part] = []
        for variant in VARIANTS.values():
            summary_item = variant.name.ljust(NAME_WIDTH), variant.summary
            equation_item = "", prevent_breaks_in_clauses(variant.equation)
            parts.append(DefinitionList([summary_item, equation_item]))
        return parts

    return Document(list_parts, frame, lambda: {"variants": to_records(frame)})
