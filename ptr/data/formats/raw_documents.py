"""The text of Markdown, HTML and Word files. The parsers are imported on first use."""

import io
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from ptr.data.spans import Offsets
from ptr.utils.errors import FileError
from ptr.utils.lazy_imports import import_extra

_MARKDOWN_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\r?\n[\w-]+ ?[:=].*?\n\1[ \t]*(?=[\r\n])", re.DOTALL)
# Every repetition is bounded or stops at its own opening character, so matching is linear.
_INLINE_MARKUP = re.compile(
    r"(?<=\])\((?:[^()\n]|\([^()\n]*\))*\)"  # a link's target
    r"|(?<=\])\[[^\[\]\n]*\]"  # a link's reference
    r"|<!--(?:(?!<!--)[\s\S])*?-->"
    r"|</?[A-Za-z][\w-]*(?:[ :@/][^<>\n]*)?>"  # an HTML tag or an autolink
    r"|\bhttps?://[^\s<>()]+"
)
_HTML_CODE_BLOCK = re.compile(r"\s*<(?:script|style|pre)\b", re.IGNORECASE)
_HIDDEN_TAGS = frozenset(
    {"script", "style", "template", "noscript", "svg", "iframe", "select", "nav", "rt", "xml"}
)
_BLOCK_TAGS = frozenset(
    "address article aside blockquote body button caption dd details div dl dt fieldset "  # noqa: SIM905
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main ol p pre section "
    "summary table title tr ul".split()
)
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_PARAGRAPH_BREAK, _LINE_BREAK, _CELL_BREAK = "\n\n", "\n", " | "


def find_markdown_markup(text: str) -> tuple[Offsets, ...]:
    """Return the spans that are not prose: code blocks, link targets, tags and front matter."""
    from markdown_it import MarkdownIt

    environment: dict[str, Any] = {}
    tokens = MarkdownIt().disable("inline").parse(text, environment)
    line_ranges = [
        token.map
        for token in tokens
        if token.type in ("fence", "code_block")
        or (token.type == "html_block" and _HTML_CODE_BLOCK.match(token.content))
    ]
    line_ranges += [each["map"] for each in environment.get("references", {}).values()]
    starts = [0, *accumulate(map(len, _MARKDOWN_LINE.findall(text)))]
    spans = [(starts[lines[0]], starts[lines[1]]) for lines in line_ranges if lines]
    if front_matter := _FRONT_MATTER.match(text):
        spans.append(front_matter.span())
    # A comment or a tag that opens in a code block must not extend into the prose.
    offset = 0
    for start, end in [*sorted(spans), (len(text), len(text))]:
        spans += [match.span() for match in _INLINE_MARKUP.finditer(text, offset, start)]
        offset = max(offset, end)
    return tuple(sorted(spans))


def extract_html_text(content: bytes | str) -> str:
    """Return the visible text, with an empty line after each block and table row."""
    from selectolax.lexbor import LexborHTMLParser

    root = LexborHTMLParser(content, encoding=True).root
    blocks = re.split(r"\n\s*\n", "".join(_iter_html_strings(root)))
    lines = ([" ".join(line.split()) for line in block.split("\n")] for block in blocks)
    texts = ("\n".join(filter(None, block)).strip(_CELL_BREAK) for block in lines)
    return _PARAGRAPH_BREAK.join(filter(None, texts))


def extract_docx_text(content: bytes) -> str:
    """Return the text with its tracked changes accepted, followed by its footnotes."""
    mammoth = import_extra("mammoth", "documents")
    try:
        result = mammoth.convert_to_html(
            io.BytesIO(content),
            convert_image=lambda image: [],
            include_embedded_style_map=False,
        )
    # Damage surfaces as any error of the ZIP, XML or Word parser.
    except Exception:
        raise FileError(
            "not a Word document, or a damaged or encrypted one. Save it again as .docx, without "
            "a password."
        ) from None
    # A footnote's marker would attach to the name before it.
    markers = r'<sup><a href="#(?:foot|end)note-.*?</sup>| <a href="#(?:foot|end)note-ref-.*?</a>'
    return extract_html_text(re.sub(markers, "", result.value))


def _iter_html_strings(root: Any) -> Iterator[str]:
    # Unclosed tags nest without bound, so the traversal is not recursive.
    stack: list[tuple[Any, bool]] = [(root, False)]
    while stack:
        node, is_preformatted = stack.pop()
        if isinstance(node, str):
            yield node
        elif node.is_text_node:
            yield node.text_content if is_preformatted else re.sub(r"\s+", " ", node.text_content)
        elif node.is_element_node and not _is_hidden(node):
            children = list(node.iter(include_text=True))
            if node.tag == "br":
                yield _LINE_BREAK
            elif node.tag in ("td", "th"):
                yield _CELL_BREAK
                children = _unwrap_paragraph(children)
            elif node.tag in _BLOCK_TAGS:
                yield _PARAGRAPH_BREAK
                stack.append((_PARAGRAPH_BREAK, False))
            is_preformatted |= node.tag == "pre"
            stack += [(child, is_preformatted) for child in reversed(children)]


def _is_hidden(element: Any) -> bool:
    attributes = element.attributes
    has_hidden_style = _HIDDEN_STYLE.search(attributes.get("style") or "") is not None
    return element.tag in _HIDDEN_TAGS or "hidden" in attributes or has_hidden_style


def _unwrap_paragraph(nodes: list[Any]) -> list[Any]:
    """Word wraps each cell's text in a paragraph, which must not split the row."""
    match [node for node in nodes if not node.is_text_node or node.text_content.strip()]:
        case [only] if only.tag in ("p", "div") and not _is_hidden(only):
            return list(only.iter(include_text=True))
    return nodes
