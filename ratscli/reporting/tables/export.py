"""The output of `rats export`: that of `rats check`, and then the files that were written."""

from dataclasses import replace
from pathlib import Path

from ratscli.common.options import FitOptions
from ratscli.exporting import DATA_FILE, PROGRAM_FILE, Export
from ratscli.reporting.tables.check import build_check_document
from ratscli.reporting.tables.document import DefinitionList, Document


def build_export_document(export: Export, directory: Path, options: FitOptions) -> Document:
    """Return the description of `export`, which was written to `directory` under `options`."""
    document = build_check_document(export.selection, export.design, options)
    settings, groups = export.settings, export.design.study.groups
    arguments = (
        f"sample num_chains={settings.chains} num_warmup={settings.warmup} "
        f"num_samples={settings.draws} adapt delta={settings.adapt_delta:g} "
        f"data file={DATA_FILE} random seed={settings.seed}"
    )
    files = [str(directory / name) for name in (PROGRAM_FILE, DATA_FILE)]
    items = [("Wrote", f"{files[0]}, which is {export.program}, and {files[1]}")]
    if groups:
        numbered = (f"{number} = {label}" for number, label in enumerate(groups, 1))
        items.append(("Groups", "; ".join(numbered)))
    items.append(("Run with", arguments))
    record = {"files": files, "program": export.program, "cmdstan_arguments": arguments}
    return replace(
        document,
        build_parts=lambda: [*document.build_parts(), DefinitionList(items)],
        build_record=lambda: document.build_record() | record,
    )
