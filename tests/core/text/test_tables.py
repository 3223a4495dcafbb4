import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sparsight._core.text.decoding import MAX_TEXT_BYTES, decode_text, read_text
from sparsight._core.text.matrices import read_matrix
from sparsight._core.text.rows import split_records
from sparsight._core.text.tables import read_table, write_table
from tests.assertions import assert_raises_code

CLEAN = "line,class,x_m\nMüller 1,steel,1.5\nb,Rohr ä,1250.125\n"
ROWS = [("Müller 1", "steel", 1.5), ("b", "Rohr ä", 1250.125)]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save_file(tmp_path):
    def write_content(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content


def read_rows(path):
    table = read_table(path, ["line", "class"], ["x_m", "y_m"], {"label": "class"})
    return [(row.get_text("line"), row.get_text("class"), row.parse_number("x_m")) for row in table]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1250", "1.250"),
        EUROPEAN.replace("1,5", "1,5 m").replace("125\n", "125m\n"),
        CLEAN.replace("x_m\n", "x_m\n-,,[m]\n"),
        f"sep=;\r\n{EUROPEAN}",
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("1250.125", '"1,250.125"'),
        CLEAN.replace("1.5", '"1,5"').replace("1250.125", '"1250,125"'),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\r\n,,,\r\n \r\n"),
        f"Site 4, line by line\n\n# checked\n{CLEAN}# the end",
        CLEAN.replace("line,class,x_m", " Line ,LABEL,X (m)"),
        CLEAN.replace("\nb", "\nline,class,x_m\nb"),
        CLEAN.replace("ü", "u\u0308"),
        CLEAN.replace("x_m", "x_m,note").replace("1.5", '1.5,"wet, sandy, loose\nchecked" '),
        CLEAN.replace("x_m", "x_m,").replace("1.5", "1.5,checked"),
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        f"\ufeff{CLEAN}".encode("utf-16-be"),
    ],
)
def test_table_variants_give_same_rows(save_file, content):
    assert read_rows(save_file(content)) == ROWS


@pytest.mark.parametrize(
    ("content", "code", "detail"),
    [
        ("", "empty-table", ""),
        (bytes(range(256)) * 3 + b"\0", "not-text", ""),
        ("line,x_m\na,1\n", "missing-column", "class"),
        ("line,class,Class\na,b,c\n", "duplicate-column", "class"),
        (CLEAN.replace("1.5", "1.5 ft"), "not-a-number", "'1.5 ft'"),
        (CLEAN.replace("1.5", "inf"), "not-a-number", "row 2"),
        (CLEAN.replace("1.5", "1,5"), "too-many-cells", "row 2"),
        (CLEAN.replace("steel", '"steel'), "unclosed-quote", "row 2"),
        ('line,class,x_m\na,"pipe,1\nb,pipe 4",2\n', "unclosed-quote", "row 2"),
        ("line;class;x_m\n\na;b;1,250\n", "ambiguous-number", "row 3"),
        ("line;class;x_m\na;b;1.250\n", "ambiguous-number", "1.25 or 1250"),
    ],
)
def test_table_error_names_file_row_and_value(save_file, content, code, detail):
    with assert_raises_code(code) as error:
        read_rows(save_file(content))
    assert "table.csv" in str(error.value) and detail in str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        f"\ufeff{CLEAN}".encode("utf-16-be"),
        "a,Źródło ť\r\nb,c".encode("cp1250"),
        "a,труба\r".encode("cp1251"),
        'a,"è\nê"\n\n'.encode("mac_roman"),
    ],
)
def test_decoded_records_encode_to_original_bytes(content):
    text, encoding = decode_text(content, "table.csv")
    records = split_records(text, ",", "table.csv")
    assert "".join(record.text for record in records).encode(encoding) == content


@pytest.mark.parametrize("name", ["钢筋", "鉄筋", "榜剿斑橙", "tubería", "труба"])
@pytest.mark.parametrize("prefix", ["", "# encoding: cp1252\n"])
def test_utf_8_is_not_decoded_as_code_page(save_file, prefix, name):
    for rows in (f"a,{name},1\n", f"l_1,{name},1.5\n" * 40, f"a,{name * 9},1\n"):
        text = f"{prefix}line,class,x_m\n{rows}"
        assert read_text(save_file(text)) == text


def test_empty_and_missing_cells_are_none(save_file):
    (row,) = read_table(save_file("a,b,c\nn/a\n"), ["a"], ["b", "d"])
    assert [row.parse_number(column) for column in "abd"] == [None] * 3


def test_oversized_file_is_rejected(save_file):
    path = save_file("")
    with path.open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with assert_raises_code("file-too-large"):
        read_text(path)


@given(
    name=st.text("'\"=+-@#,; aü1|\t北", min_size=1).filter(lambda text: text == text.strip()),
    number=st.floats(allow_nan=False, allow_infinity=False),
)
def test_formula_text_is_escaped_and_round_trips(name, number, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_table(path, ["line", "class", "x_m"], [(name, name, number), ("=1+1", None, np.nan)])
    assert read_rows(path) == [(name, name, number), ("=1+1", "", None)]
    with path.open(newline="", encoding="utf-8") as file:
        assert not any(row[0].startswith(tuple("=+-@")) for row in csv.reader(file))


MATRIX = "100.5,200.25,-3\n4,1500,6e-2\n7,8,9\n"


@pytest.mark.parametrize(
    "content",
    [
        MATRIX,
        MATRIX.replace(",", ", "),
        MATRIX.replace(",", "   ").replace("\n", "\n  "),
        *(MATRIX.replace(",", separator).replace(".", ",") for separator in ";\t "),
        MATRIX.replace(",", ";").replace(".", ",").replace("1500", "1.500"),
        MATRIX.replace("-", "\u2212").encode("utf-16"),
        f"Line 3\n2024\n\na,b,c\n{MATRIX}\n\n",
    ],
)
def test_matrix_variants_give_same_values(save_file, content):
    assert_array_equal(
        read_matrix(save_file(content))[1], [[100.5, 200.25, -3], [4, 1500, 0.06], [7, 8, 9]]
    )


@pytest.mark.parametrize(
    ("content", "code", "detail"),
    [
        (MATRIX.replace("100.5", "x"), "not-a-number", "row 1"),
        (MATRIX.replace("\n4", "\n#DIV/0!"), "not-a-number", "'#DIV/0!'"),
        (MATRIX.replace("1500", ""), "not-a-number", "row 2"),
        (MATRIX.replace("1500", "nan"), "not-a-number", "'nan'"),
        (MATRIX.replace(",9", ""), "ragged-row", "row 3"),
        ("Dear Sir", "no-numeric-rows", "table.csv"),
    ],
)
def test_invalid_matrix_row_raises(save_file, content, code, detail):
    with assert_raises_code(code) as error:
        read_matrix(save_file(content))
    assert detail in str(error.value)


@pytest.mark.parametrize(
    ("rows", "code"),
    [(",,mm\na,steel,15\n", "unsupported-unit"), ("a,steel,15 mm\n", "not-a-number")],
)
def test_another_unit_is_rejected(save_file, rows, code):
    with assert_raises_code(code):
        read_rows(save_file(f"line,class,x_m\n{rows}"))
