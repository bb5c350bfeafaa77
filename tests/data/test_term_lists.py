import pytest
from openpyxl import Workbook

from ptr import InputError
from ptr.data.term_lists import load_terms

TERMS = [("aspirin", "DRUG"), ("heart failure", "DISEASE")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "aspirin\tDRUG\r\n\r\nheart failure\tDISEASE\r\n"),
        ("a.csv", "aspirin,DRUG\t\nheart failure,DISEASE"),
        ("a.txt", "aspirin, DRUG\nheart failure, DISEASE"),
        ("a.csv", "\ufeffMy list\n\nType;Name\nDRUG;aspirin\nDISEASE;heart failure\n"),
        ("a.txt", '```\n- aspirin\tDRUG\n"heart failure"\tDISEASE\n```'),
        ("a.md", "| name | type |\n|---|---|\n| aspirin | DRUG |\n| heart failure | DISEASE |"),
        ("a.csv", "id,title,type\n1,aspirin,DRUG\n2,heart failure,DISEASE\n"),
        ("a.json", '{"DRUG": ["aspirin"],\n"DISEASE": ["heart failure"]}'),
        ("a.json", '{"aspirin": "DRUG", "heart failure": "DISEASE"}'),
        (
            "a.jsonl",
            '{"text": "aspirin", "type": "DRUG"}\n{"pattern": "heart failure", "label": "DISEASE"}',
        ),
    ],
)
def test_term_list_formats_are_equivalent(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8", newline="")
    assert load_terms(tmp_path / name) == TERMS


def test_each_sheet_has_its_own_header(tmp_path):
    workbook = Workbook()
    workbook.active.append(("Term", "Type"))
    workbook.active.append(TERMS[0])
    sheet = workbook.create_sheet()
    sheet.append(("type", "name"))
    sheet.append(TERMS[1][::-1])
    workbook.save(tmp_path / "a.xlsx")
    assert load_terms(tmp_path / "a.xlsx") == TERMS


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize(
    "names", [["Norvale, Inc.", "Ely"], ["Bo Vale, Jr."], ["1,2-diol", "N,N-dimethylamine"]]
)
def test_comma_in_name_is_not_a_delimiter(tmp_path, name, names):
    (tmp_path / name).write_text("\n".join(names))
    assert load_terms(tmp_path / name) == [(each, None) for each in names]


def test_type_is_optional_on_each_line(tmp_path):
    (tmp_path / "a.txt").write_text("Ada Vale,PER\nEly\nNorvale\n")
    assert load_terms(tmp_path / "a.txt") == [("Ada Vale", "PER"), ("Ely", None), ("Norvale", None)]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Leukemia, Myeloid\ngout\nfever", "read as one name"),
        ("Ely\tPER\nEly\tLOC\nBo\tPER", "several types"),
    ],
)
def test_doubtful_term_is_reported(tmp_path, caplog, content, warning):
    (tmp_path / "a.txt").write_text(content)
    load_terms(tmp_path / "a.txt")
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "Ada, Bo, Cy", "line 1: expected the cells name, type"),
        ("a.txt", "Ely\nAda Vale, PER", "line 2: .* may separate a type or belong to the name"),
        ("a.txt", "Ada,PER\nParis, Texas\nEly\nBo\nCy", "may separate a type"),
        ("a.csv", "name,type\nVale, Ada,PER", "line 2: expected the cells name, type"),
        ("a.csv", "id,word,type\n1,Ada,PER", "expected a column 'name'"),
        ("a.csv", "1,Ada\n2,Bo", "expected names in the first column"),
        ("a.csv", "PER,Ada\nPER,Bo", "expected names in the first column"),
        ("a.jsonl", '{"word": "Ada", "type": "PER"}', "expected a 'name' string"),
        ("a.jsonl", '{"label": "PER", "pattern": [{"LOWER": "ada"}]}', "expected a 'name' string"),
    ],
)
def test_ambiguous_term_list_is_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        load_terms(tmp_path / name)


def test_empty_term_list_is_rejected():
    with pytest.raises(InputError, match="found no entity"):
        load_terms([])
