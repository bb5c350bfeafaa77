import csv
import io

import openpyxl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ptr import InputError
from ptr.data.loading import read_input_records
from ptr.schema.documents import Example, Mention

TEXT = 'Zoë, "the boss"; joined Quillmark'
HEADER = ["id", "text", "subject", "object", "subject_type", "relation"]
ROWS = [["007", TEXT, "Zoë", "Quillmark", "PER", "NA"], ["8", "Bo is 41", "Bo", "41", "", "1"]]
EXPECTED = [
    Example("007", TEXT, Mention(0, 3, "PER"), Mention(24, 33), "NA"),
    Example("8", "Bo is 41", Mention(0, 2), Mention(6, 8), "1"),
]


def format_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def read_csv(directory, content):
    (directory / "data.csv").write_bytes(content.encode())
    return list(read_input_records(directory / "data.csv"))


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [["My examples"], [], HEADER, [""] * 6, *ROWS, []],
        [["Text"], HEADER, *ROWS],
        [["[Draft] {v2}"], HEADER, *ROWS],
        [[" " + name.replace("_", " ").title() for name in HEADER], *ROWS],
        [["", *row, ""] for row in (HEADER, *ROWS)],
        [HEADER, ROWS[0], HEADER, ROWS[1]],
    ],
)
def test_table_layouts_are_equivalent(tmp_path, rows, delimiter):
    assert read_csv(tmp_path, "\ufeff" + format_csv(rows, delimiter=delimiter)) == EXPECTED


def test_workbook_matches_csv(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("examples")
    for row in (["My examples"], [], HEADER, ROWS[0], [8, "Bo is 41", "Bo", 41, None, 1]):
        sheet.append(row)
    workbook.save(tmp_path / "data.XLSX")
    assert list(read_input_records(tmp_path / "data.XLSX")) == EXPECTED

    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "two.xlsx")
    with pytest.raises(InputError, match=r"one sheet.*found examples, examples Copy"):
        list(read_input_records(tmp_path / "two.xlsx"))


@pytest.mark.parametrize(
    "content",
    [
        'text\tsubject\tobject\n"Bo" met Al\tBo\tAl',
        'sentence\n"""<e1>Bo</e1>"" met <e2>Al</e2>"',
        'text,subject_start,subject_end,object_start,object_end\n"""Bo"" met Al",1,3,9.0,11',
    ],
)
def test_entities_may_be_strings_tags_or_offsets(tmp_path, content):
    assert read_csv(tmp_path, content) == [
        Example("0", '"Bo" met Al', Mention(1, 3), Mention(9, 11))
    ]


@given(st.lists(st.text('ab ,;"\t\r\n', max_size=9), min_size=1), st.sampled_from(",;\t"))
def test_text_round_trips_through_csv(tmp_path_factory, texts, delimiter):
    rows = [[f"a{text}", "x"] for text in texts]
    # In a TSV file, such a cell cannot be told from rows with stray quotation marks.
    assume(delimiter != "\t" or not any("\t" in text and {*text} & {*"\r\n"} for text in texts))
    content = format_csv([["text", "label"], *rows], delimiter=delimiter)
    examples = read_csv(tmp_path_factory.getbasetemp(), content)
    assert [[example.text, example.relation] for example in examples] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nfine,x\nyes, and no,x", "line 3: expected 2 cells.*found 3"),
        ('text,label\n"two\nlines",x\n"open,x\nb,x', "line 4: not valid CSV"),
        ("text,label,Label\na,x,y", "line 1: the column 'label' is repeated"),
        ("text,label\n,x", "line 2: 'text' is missing"),
        ("text,label\n", "no records"),
        ("words,label\nmany words here,x", "line 1: expected JSON.*a table with a 'text' column"),
    ],
)
def test_table_error_names_line(tmp_path, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read_csv(tmp_path, content)


def test_long_cell_leaves_field_size_limit_unchanged(tmp_path):
    limit = csv.field_size_limit()
    (example,) = read_csv(tmp_path, "text\n" + "a" * (limit + 1))
    assert (len(example.text), csv.field_size_limit()) == (limit + 1, limit)


def test_stray_quotes_do_not_join_tsv_rows(tmp_path):
    texts = ['"Wait, she said', "It rained", 'The nail is 2"', "It froze"]
    content = "id\ttext\n" + "".join(f"{index}\t{text}\n" for index, text in enumerate(texts))
    assert [example.text for example in read_csv(tmp_path, content)] == texts


def test_workbook_escape_is_decoded(tmp_path):
    workbook = openpyxl.Workbook()
    for cell in ("text", "a_x000D_\nb"):
        workbook.active.append([cell])
    workbook.save(tmp_path / "data.xlsx")
    assert [example.text for example in read_input_records(tmp_path / "data.xlsx")] == ["a\r\nb"]
