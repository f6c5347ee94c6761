"""Random studies in every layout are read back exactly, with options that the errors suggest."""

import csv
import datetime
import io
import re
import shlex
from dataclasses import dataclass

import numpy as np
import pytest

from ratscli.common.errors import InputError
from tests.helpers.marks import mark_long, mark_slow

ID_FORMATS = [
    lambda index: f"m{index + 1}",
    lambda index: str(index + 1),
    lambda index: str(101 + 3 * index),
    lambda index: f"{index + 1:03}",
    lambda index: f"SEM-{index + 1}",
    lambda index: f"mean {index + 1}",
    lambda index: f"D{index + 1}",
    lambda index: f"T{index + 1}",
    lambda index: f"{'AB'[index % 2]}{index // 2 + 1}",
    lambda index: f"Mouse {index + 1}",
    lambda index: f"#{index + 1}",
    lambda index: f"1.{index + 8}",
    lambda index: ["AB", "SD", "Max", "NA", "é", "n", "Min", "SE", "Temp", "Jo", "WT", "Z"][index],
]
GROUPS = [("WT", "KO"), ("SD", "HFD"), ("Control diet", "Drug, 5 mg"), ("None", "+/+"), ("µ", "ß")]
SCHEDULES = [(0, 1, 2, 3), (1, 2, 3, 4, 5), (0, 4, 8), (3, 7, 14, 21), (-2, 0, 7, 14), (0, 7, 28)]
START_DATE = datetime.date(2024, 3, 3)
# For each format: a function that writes a time, and one that gives the value to be read back.
TIME_FORMATS = {
    "number": (str, lambda time, first_time: time),
    "day": ("Day {}".format, lambda time, first_time: time),
    "letter": ("D{}".format, lambda time, first_time: time),
    "suffix": ("{} h".format, lambda time, first_time: time),
    "clock": (lambda time: f"{2 * time + 4}:30:00", lambda time, first_time: 2 * time + 4.5),
    "iso": (
        lambda time: str(START_DATE + datetime.timedelta(time)),
        lambda time, first_time: time - first_time,
    ),
    "dmy": (
        lambda time: f"{START_DATE + datetime.timedelta(time):%d/%m/%y}",
        lambda time, first_time: time - first_time,
    ),
}


@dataclass
class RandomStudy:
    """The true content of a study, and the notation in which it is written."""

    ids: list[str]
    groups: list[str]  # of each subject
    schedule: tuple[int, ...]
    values: np.ndarray  # (subjects, visits), NaN where missing
    decimal_count: int
    time_format: str
    layout: str
    decimal: str
    use_thousands_separator: bool
    missing_word: str


def choose_item(rng, choices):
    return choices[rng.integers(len(choices))]


def generate_study(rng):
    subject_count = rng.integers(4, 13)
    format_id = choose_item(rng, ID_FORMATS)
    group_labels = choose_item(rng, GROUPS)
    schedule = choose_item(rng, SCHEDULES)
    scale, decimal_count = choose_item(
        rng, [(0.2, 3), (2, 3), (20, 1), (20, 2), (300, 0), (2000, 0), (2000, 1)]
    )
    baseline = rng.normal(1, 0.1, (subject_count, 1))
    growth = baseline + np.cumsum(rng.uniform(0.03, 0.2, (subject_count, 5)), axis=1)
    values = (scale * growth[:, : len(schedule)]).round(decimal_count)
    values[1:, 1:][rng.random(values[1:, 1:].shape) < 0.1] = np.nan
    return RandomStudy(
        ids=[format_id(index) for index in range(subject_count)],
        groups=[group_labels[int(2 * index >= subject_count)] for index in range(subject_count)],
        schedule=schedule,
        values=values,
        decimal_count=decimal_count,
        time_format=choose_item(rng, list(TIME_FORMATS)),
        layout=choose_item(rng, ["long", "wide", "columns"]),
        decimal=choose_item(rng, ["point", "comma"]),
        use_thousands_separator=choose_item(rng, [False, False, True]),
        missing_word=choose_item(rng, ["", "NA", "dead", "nd"]),
    )


def format_value(study, value):
    if np.isnan(value):
        return study.missing_word
    grouping = "," if study.use_thousands_separator else ""
    text = f"{value:{grouping}.{study.decimal_count}f}"
    return text.translate(str.maketrans(".,", ",.")) if study.decimal == "comma" else text


def build_rows(study, rng):
    """Return the header and the data rows of `study` in its layout.

    If the header has no IDs, `study.ids` is set to those that the reader must generate.
    """
    ids, groups = study.ids, study.groups
    format_time, _ = TIME_FORMATS[study.time_format]
    times = [format_time(time) for time in study.schedule]
    cells = [[format_value(study, value) for value in row] for row in study.values]
    id_name = choose_item(rng, ["id", "Mouse ID", "Animal #", "well"])
    time_name = choose_item(rng, ["Time", "day", "Age"])
    merged_groups = [
        "" if groups[index - 1] == group else group for index, group in enumerate(groups)
    ]

    if study.layout == "long":
        header = [
            id_name,
            "group",
            time_name,
            choose_item(rng, ["weight", "Volume (mm³)", "OD600"]),
        ]
        indices = list(np.ndindex(len(ids), len(times)))
        if choose_item(rng, [False, True]):
            indices.sort(key=lambda subject_and_visit: subject_and_visit[1])
        rows = [
            [ids[subject], groups[subject], times[visit], cells[subject][visit]]
            for subject, visit in indices
        ]
        return [header, *rows]

    if study.layout == "wide":
        labels = choose_item(rng, [groups, merged_groups])
        rows = [
            [subject, label, *row] for subject, label, row in zip(ids, labels, cells, strict=True)
        ]
        if choose_item(rng, [False, True]):
            means = np.nanmean(study.values, axis=0)
            rows.append(["Mean", "", *(format_value(study, mean) for mean in means)])
        return [[choose_item(rng, [id_name, id_name, ""]), "group", *times], *rows]

    corner = choose_item(rng, [time_name, time_name, "", "Zeit"])
    titles = choose_item(rng, [groups, merged_groups])
    header_rows = choose_item(
        rng, [[["", *titles], [corner, *ids]], [[corner, *titles], ["", *ids]], [[corner, *titles]]]
    )
    if len(header_rows) == 1:
        study.ids = [
            f"{group} {groups[:index].count(group) + 1}" for index, group in enumerate(groups)
        ]
    return [*header_rows, *map(list, zip(times, *cells, strict=True))]


def build_file_content(study, rng):
    """Return `study` as the bytes of delimited text, or as the sheets of a workbook."""
    is_workbook = choose_item(rng, [False, False, False, True])
    delimiter = choose_item(rng, [";", "\t", ","] if study.decimal == "point" else [";", "\t"])
    # A column of cells like 2.168 can only be read as thousands if that is the file's convention.
    conventional_decimal = "comma" if delimiter == ";" and not is_workbook else "point"
    study.use_thousands_separator &= study.decimal == conventional_decimal
    table_rows = build_rows(study, rng)
    title_rows = choose_item(rng, [[], [], [["Study 12"], []]])
    footer_rows = choose_item(rng, [[], [], [[], ["Weighed fasted"]]])
    rows = [*title_rows, *table_rows, *footer_rows]
    if is_workbook:
        return {"data": [[text or None for text in row] for row in rows]}
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows(rows)
    return buffer.getvalue().encode(choose_item(rng, ["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def read_with_suggested_options(read, content, study):
    """Read `content`, retrying with each option that an error suggests and that fits `study`."""
    correct_options = {
        "layout": study.layout,
        "decimal": study.decimal,
        "date_order": "dmy",
        "missing": "nd",
        "zeros": "kept",
        "repeats": "kept",
    }
    options = {"group": "group"}
    while True:
        try:
            return read(content, **options)
        except InputError as error:
            suggested_options = {
                (flag.replace("-", "_"), *shlex.split(value))
                for flag, value in re.findall(r"--([a-z-]+) ('[^']*'|\w+)", str(error))
            }
            new_options = suggested_options & (correct_options.items() - options.items())
            assert new_options, f"{error}\n{content!r}"
            options |= dict(new_options)


@pytest.mark.parametrize("batch", [0, mark_slow(1), *map(mark_long, range(2, 6))])
def test_random_study_is_read_back_exactly(read, batch):
    for seed in range(100 * batch, 100 * batch + 100):
        rng = np.random.default_rng([13, seed])
        study = generate_study(rng)
        content = build_file_content(study, rng)
        actual = read_with_suggested_options(read, content, study)
        _, get_expected_time = TIME_FORMATS[study.time_format]
        times = [get_expected_time(time, study.schedule[0]) for time in study.schedule]
        expected_rows = {
            (study.ids[subject], study.groups[subject], times[visit], value)
            for (subject, visit), value in np.ndenumerate(study.values)
            if not np.isnan(value)
        }
        subjects, groups = actual.subjects[actual.subject], np.array(actual.groups)[actual.group]
        actual_rows = set(zip(subjects, groups, actual.time, actual.response, strict=True))
        assert actual_rows == expected_rows, (seed, content)
