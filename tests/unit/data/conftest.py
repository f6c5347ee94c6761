"""Fixtures that write a small file and read it as a study."""

import openpyxl
import pytest

from ratscli.common.errors import InputError
from ratscli.data.read import read_study


@pytest.fixture
def save(tmp_path):
    """Return a function that writes `content` to a temporary file and returns its path.

    `content` is text, bytes, or a workbook as {sheet title: list of rows}.
    """

    def write_file(content, name="study"):
        path = tmp_path / name
        if isinstance(content, dict):
            workbook = openpyxl.Workbook()
            workbook.remove(workbook.active)
            for title, rows in content.items():
                sheet = workbook.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            workbook.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def read(save):
    """Return a function that reads `content` as a study, with keyword options."""
    return lambda content, **options: read_study(save(content), options)


@pytest.fixture
def refusal(read):
    """Return a function like `read` that expects an InputError and returns its message."""

    def get_error_message(content, **options):
        with pytest.raises(InputError) as exception_info:
            read(content, **options)
        return str(exception_info.value)

    return get_error_message


@pytest.fixture
def curves():
    """Return a function that converts a study to {subject: {time: response}}."""

    def get_curves(study):
        responses = {label: {} for label in study.subjects}
        for subject, time, response in zip(study.subject, study.time, study.response, strict=True):
            responses[study.subjects[subject]][time] = response
        return responses

    return get_curves
