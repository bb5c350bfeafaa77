import io
import json
import sys
import zipfile

import pytest

from ptr import InputError
from ptr.data.formats.registry import ReadOptions
from ptr.data.loading import read_input_records
from ptr.schema.documents import Document

BLOCKS = [
    "Zoë Ash",
    "Ada set up Norvale & left.",
    "First item",
    "Second item",
    "Ada | Norvale",
    "Bo | Ely",
]
HTML = """<!doctype html><meta charset=windows-1252><style>p {}</style><nav>Menu</nav>
<h1>Zoë Ash</h1><!-- note --><p>Ada set
up <a href="/Quill">Nor<b>vale</b></a> &amp; left.<script>Quill</script><span hidden>Quill</span>
<ul><li>First item<li>Second item</ul>
<table><tr><td><p>Ada</p><td>Norvale<tr><td>Bo<td>Ely</table>"""
MARKDOWN = """---
author: bo
---
ada works for [norvale](https://example.org/bo_(x) "bo") <img alt="bo">. <!-- bo -->

```text
bo works for norvale
```

    bo works for norvale

[label]: /bo
"""


def build_docx():
    def build_paragraph(text):
        return f'<w:p><w:r><w:t xml:space="preserve">{text}</w:t></w:r></w:p>'

    edited = (
        "<w:p><w:del><w:r><w:delText>Quill</w:delText></w:r></w:del>"
        "<w:ins><w:r><w:t>Ada set up Norvale &amp; left.</w:t></w:r></w:ins></w:p>"
    )
    rows = (
        "".join(f"<w:tc>{build_paragraph(cell)}</w:tc>" for cell in row.split(" | "))
        for row in BLOCKS[4:]
    )
    table = "".join(f"<w:tr>{row}</w:tr>" for row in rows)
    body = build_paragraph(BLOCKS[0]) + edited + "".join(map(build_paragraph, BLOCKS[2:4]))
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(
            "word/document.xml",
            '<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">'
            f"<w:body>{body}<w:tbl>{table}</w:tbl></w:body></w:document>",
        )
    return stream.getvalue()


def build_pdf(lines):
    """Each line has its font size and its text, in which " | " separates two columns."""
    content = "".join(
        f"BT /F {size} Tf {50 + 200 * column} {700 - 14 * row} Td ({cell}) Tj ET\n"
        for row, (size, text) in enumerate(lines)
        for column, cell in enumerate(text.split(" | "))
    )
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Resources<</Font<</F{font}"
        ">>>>>>",
        f"<</Length {len(content)}>>\nstream\n{content}\nendstream",
    ]
    body = "".join(f"{number} 0 obj\n{each}\nendobj\n" for number, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode("cp1252")


def read_file(path, content, **options):
    path.write_bytes(content)
    return list(read_input_records(path, raw_text=True, options=ReadOptions(**options)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.HTML", HTML.encode("cp1252")),
        ("a.docx", build_docx()),
        ("a.pdf", build_pdf([(15, BLOCKS[0]), *((11, each) for each in BLOCKS[1:])])),
    ],
    ids=["html", "docx", "pdf"],
)
def test_blocks_become_paragraphs(tmp_path, name, content):
    assert read_file(tmp_path / name, content) == [Document("a", "\n\n".join(BLOCKS))]


def test_wrapped_pdf_lines_stay_one_paragraph(tmp_path):
    lines = [
        "In the spring of that year Ada Ash went to work for",
        "Norvale Labs, which the town council had estab-",
        "lished in Ely.",
    ]
    (document,) = read_file(tmp_path / "a.pdf", build_pdf([(11, line) for line in lines]))
    assert document.text == "\n".join(lines).replace("-\n", "")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_markdown_markup_has_no_entities(run_cli, document_model_directory, tmp_path, newline):
    content = MARKDOWN.replace("\n", newline)
    (tmp_path / "a.md").write_text(content, newline="")
    (tmp_path / "terms.txt").write_text("ada\tPER\nbo\tPER\nnorvale\tORG\n")
    result = run_cli(
        *("extract", "--model", document_model_directory, "--input", tmp_path / "a.md"),
        *("--entities", tmp_path / "terms.txt", "--format", "documents"),
    )
    document = json.loads(result.out)
    assert document["text"] == content
    assert [each["start"] for each in document["entities"]] == [
        content.index("ada"),
        content.index("norvale"),
    ]


def test_directory_names_every_skipped_file(tmp_path, caplog):
    contents = {"a.txt": b"a", "a.TXT": b"b", "b.md": b"c", "c.png": b"", "d.xml": b"<a/>"}
    for name, content in (contents | {"scan.pdf": build_pdf([]), ".hidden": b""}).items():
        (tmp_path / name).write_bytes(content)
    assert [each.id for each in read_input_records(tmp_path, True)] == ["a.TXT", "a.txt", "b"]
    (warning,) = caplog.messages
    assert all(part in warning for part in ("3 files", "c.png", "d.xml", "scan.pdf (no text"))


@pytest.mark.parametrize("name", ["a.pdf", "a.docx", "a.xlsx"])
def test_damaged_file_is_an_error(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: .*damaged"):
        read_file(tmp_path / name, build_docx().replace(b"w:body", b"w:bxdy"))


def test_missing_extra_is_never_skipped(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    (tmp_path / "a.pdf").touch()
    with pytest.raises(InputError, match=r"pip install '\.\[documents\]'"):
        list(read_input_records(tmp_path, True, ReadOptions(skip_invalid=True)))
