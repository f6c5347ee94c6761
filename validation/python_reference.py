"""Print docs/reference.md, from the docstrings of the Python API and the help of the options."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import click

import ratscli
from ratscli.cli import main
from ratscli.common.options import ContrastOptions, FitOptions

FUNCTIONS = (
    "fit", "save", "load", "to_datatree", "compare", "compare_variants", "plot", "report",
    "workbook", "simulate", "power", "batch", "export",
)  # fmt: skip
# The documented members of each class. Its docstring lists its attributes.
MEMBERS = {
    "Fit": (
        "estimates", "contrasts", "effects", "set_aside", "contrast", "predict", "subjects",
        "sensitivity", "endpoints", "responders",
    ),
    "Comparison": ("ok",),
    "RatsError": (),
    "InputError": (),
    "ToolchainError": (),
}  # fmt: skip
_TABLE_HEADERS = {"Args": "Parameter", "Attributes": "Attribute", "Raises": "Raises"}
_INTRODUCTION = """# Python reference

`make docs` writes this page from the docstrings. [Python](python.md) shows how to begin. Anything
that is not on this page may change between releases.
"""
_KEYWORD_RULES = """## Options as keywords

An option of the command line is a keyword with underscores, and `--from` is `from_`. An option
that can be repeated, or that takes a list of numbers, takes a Python list. A flag takes `True`,
and `log=False` stands for `--no-log`.
"""


def render_reference() -> str:
    """Return the whole page as Markdown."""
    sections = [_INTRODUCTION, "## Functions\n"]
    sections += [_render_object(f"ratscli.{name}", getattr(ratscli, name)) for name in FUNCTIONS]
    sections.append("## Classes\n")
    for name, members in MEMBERS.items():
        public_class = getattr(ratscli, name)
        sections.append(_render_object(f"ratscli.{name}", public_class))
        sections += [_render_object(f"{name}.{m}", getattr(public_class, m)) for m in members]
    sections.append(_KEYWORD_RULES)
    sections += [_render_keywords("fit", FitOptions), _render_keywords("contrast", ContrastOptions)]
    return "\n".join(sections)


def parse_docstring(public_object: Any) -> tuple[str, dict[str, str]]:
    """Return the text of a Google-style docstring before its sections, and those by title."""
    is_cached = isinstance(public_object, cached_property)
    docstring = inspect.getdoc(public_object.func if is_cached else public_object) or ""
    summary, *parts = re.split(r"(?m)^(Args|Attributes|Returns|Raises):\n", docstring)
    return summary.strip(), dict(zip(parts[::2], parts[1::2], strict=True))


def iter_entries(section: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the description of each entry of a `section` such as Args."""
    for name, description in re.findall(r"(?m)^ {4}([\w*]+): (.*(?:\n {5,}.*)*)", section):
        yield name, " ".join(description.split())


def _render_object(name: str, public_object: Any) -> str:
    """Return the section of the function, class or property called `name`."""
    summary, sections = parse_docstring(public_object)
    blocks = [f"### {name}"]
    if inspect.isfunction(public_object):
        blocks.append(f"```text\n{name}{_format_signature(public_object)}\n```")
    blocks.append(summary)
    for title, section in sections.items():
        if title == "Returns":
            blocks.append(f"**Returns:** {' '.join(section.split())}")
        else:
            blocks.append(_render_table(_TABLE_HEADERS[title], [*iter_entries(section)]))
    return "\n\n".join(blocks) + "\n"


def _format_signature(function: Any) -> str:
    """Return the parameters of `function` with their defaults, and without types or `self`."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return inspect.Signature(parameters).format(max_width=80)


def _render_keywords(command_name: str, options_type: type) -> str:
    """Return a table of the keywords of `options_type`, with their help in `rats command_name`."""
    rows = []
    for option in main.commands[command_name].params:
        if isinstance(option, click.Option) and option.name in options_type.__annotations__:
            description = option.help or ""
            if isinstance(option.type, click.Choice):
                description += f" One of: {', '.join(option.type.choices)}."
            rows.append((option.name, description))
    return f"### The options of `rats {command_name}`\n\n{_render_table('Keyword', rows)}\n"


def _render_table(header: str, rows: list[tuple[str, str]]) -> str:
    lines = (f"| `{name}` | {description.replace('|', r'\|')} |" for name, description in rows)
    return "\n".join([f"| {header} | Description |", "|---|---|", *lines])


if __name__ == "__main__":
    print(render_reference(), end="")
