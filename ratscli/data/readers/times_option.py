"""Parse the value of --times: a list, pairs such as Start=0, or a file that holds a list."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ratscli.common.errors import InputError
from ratscli.common.options import ReadOptions
from ratscli.data.column_patterns import normalize_name
from ratscli.data.readers.bugs import read_dump_times
from ratscli.data.readers.grid import format_cell
from ratscli.data.readers.rdump import is_dump
from ratscli.data.readers.source import decode_text, read_bytes

_PAIR_LIST = re.compile(r".+=[^=/\\]*\d[\w ]*", re.DOTALL)
_TIME_LIST = re.compile(r"[-+\d.:eE/\s]+|.*,[^/\\]*\d\s*")
_MAX_PATH_LENGTH = 200  # characters; a longer list of pairs may be too long for a file name


def parse_times_option(options: ReadOptions) -> tuple[Sequence[str], dict[str, str]]:
    """Return --times as a list of times, and as times by normalized visit name.

    '0,7,14' or a file fills the list, and 'Start=0,End=14' fills the dict. Both are empty without
    the option. Raise InputError if the option gives no times.
    """
    value = options.get("times")
    if value is None:
        return [], {}
    if not isinstance(value, str | os.PathLike):
        times = [format_cell(time) for time in value]
    elif isinstance(value, str) and _is_pair_list(value):
        pairs = re.findall(r"(.+?)=([^,=]*)(?:,|$)", value)
        return [], {normalize_name(name): time.strip() for name, time in pairs}
    elif isinstance(value, str) and _TIME_LIST.fullmatch(value):
        times = _split_time_list(value)
    else:
        text = decode_text(read_bytes(value), options.get("encoding"))
        times = read_dump_times(text) if is_dump(text) else _split_time_list(text)
    if not times:
        raise InputError("--times gives no times. Pass a list such as 8,15,22, or a file.")
    return times, {}


def _is_pair_list(value: str) -> bool:
    """Return whether `value` is like 'Start=0,End=14' and is not the name of an existing file."""
    return bool(_PAIR_LIST.fullmatch(value)) and not Path(value[:_MAX_PATH_LENGTH]).is_file()


def _split_time_list(text: str) -> list[str]:
    """Return the items in `text`, without comments, a header or the END of BUGS data."""
    items = re.findall(r"[^\s,;]+", re.sub(r"#.*|\bEND\s*$|\w+\[[^]]*\]", "", text))
    has_header = bool(items) and not re.search(r"\d", items[0])
    return items[1:] if has_header else items
