"""`Graph`, and its file formats."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ptr.storage.output_paths import check_outputs
from ptr.utils import limits
from ptr.utils.errors import OutputError
from ptr.utils.file_io import open_atomic_file
from ptr.writers.html import write_html
from ptr.writers.tabular import join_lines, write_csv
from ptr.writers.triple_rows import format_evidence_cells

if TYPE_CHECKING:
    import networkx

_CSV_COLUMNS = (
    *("source_name", "relation", "target_name", "count", "score", "source", "target"),
    *("source_type", "target_type", "source_aliases", "target_aliases"),
    *("evidence", "evidence_ids", "evidence_offsets"),
)
_INVALID_IN_XML = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Graph:
    """The facts of a corpus.

    Attributes:
        nodes: The `id`, `name`, `type` and `aliases` of each entity.
        edges: The `source`, `target`, `relation`, `count`, `score` and `evidence` of each fact.
        input_paths: The files and directories that were read, which `save` does not replace.
    """

    nodes: list[dict[str, Any]]
    edges: list[dict[str, Any]]
    input_paths: Sequence[str | Path] = field(default=(), compare=False)

    def __repr__(self) -> str:
        return f"<Graph with {len(self.nodes)} nodes and {len(self.edges)} edges>"

    def save(self, path: str | Path) -> None:
        """Write a .json, .csv, .graphml or .html file."""
        check_outputs([path], self.input_paths)
        find_writer(path)(self, path)

    # Quoted, because inspect.signature evaluates it and networkx is imported lazily.
    def to_networkx(self) -> "networkx.MultiDiGraph":  # noqa: UP037
        """Return a graph with the same attributes. An edge's key is "e" and its index."""
        return _build_networkx_graph(self, lambda attributes: attributes)


def find_writer(path: str | Path | None) -> Callable[[Graph, Any], None]:
    """Return the writer for the suffix of `path`. Standard output gets JSON."""
    writers = {
        ".json": _write_json,
        ".csv": _write_csv,
        ".graphml": _write_graphml,
        ".html": _write_page,
    }
    suffix = ".json" if path is None else Path(path).suffix.lower()
    if suffix not in writers:
        raise OutputError(
            f"expected a file name that ends with {', '.join(writers)}; found "
            f"{suffix or 'no suffix'}. The suffix selects the format.",
            path,
        )
    return writers[suffix]


def _write_json(graph: Graph, path: str | Path | None) -> None:
    """Write one node or edge per line."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with open_atomic_file(path) as stream:
        for opening, records in (('{"nodes": [', graph.nodes), ('\n], "edges": [', graph.edges)):
            stream.write(opening)
            stream.writelines(
                f"{',' if index else ''}\n{encode(record)}" for index, record in enumerate(records)
            )
        stream.write("\n]}\n")


def _write_csv(graph: Graph, path: str | Path) -> None:
    nodes = {node["id"]: _flatten_lists(node) for node in graph.nodes}

    def generate_rows() -> Iterator[Sequence[object]]:
        yield _CSV_COLUMNS
        for edge in graph.edges:
            row = _flatten_lists(edge)
            for role in ("source", "target"):
                row |= {f"{role}_{key}": value for key, value in nodes[edge[role]].items()}
            yield [row[column] for column in _CSV_COLUMNS]

    write_csv(path, generate_rows())


def _write_graphml(graph: Graph, path: str | Path) -> None:
    import networkx

    def convert(attributes: dict[str, Any]) -> dict[str, Any]:
        # GraphML has no lists and no null, and XML has no escape for most control characters.
        return {
            key: _INVALID_IN_XML.sub("\ufffd", value) if isinstance(value, str) else value
            for key, value in _flatten_lists(attributes).items()
            if value not in (None, "")
        }

    with open_atomic_file(path) as stream:
        converted = _build_networkx_graph(graph, convert)
        networkx.write_graphml(converted, stream.buffer, named_key_ids=True)


def _write_page(graph: Graph, path: str | Path) -> None:
    fix = "Raise `threshold`, or write another format."
    limits.check_size("the page", len(graph.edges), "edges", limits.MAX_PAGE_EDGE_COUNT, fix)
    write_html(path, "graph.html", graph={"nodes": graph.nodes, "edges": graph.edges})


def _build_networkx_graph(
    graph: Graph, convert: Callable[[dict[str, Any]], dict[str, Any]]
) -> networkx.MultiDiGraph:
    import networkx

    result = networkx.MultiDiGraph()
    for attributes in map(dict, graph.nodes):
        result.add_node(attributes.pop("id"), **convert(attributes))
    for index, attributes in enumerate(map(dict, graph.edges)):
        source, target = attributes.pop("source"), attributes.pop("target")
        result.add_edge(source, target, f"e{index}", **convert(attributes))
    return result


def _flatten_lists(record: dict[str, Any]) -> dict[str, Any]:
    """Convert the aliases of a node, or the evidence of an edge, to one line per element."""
    if "aliases" in record:
        return record | {"aliases": join_lines(record["aliases"])}
    evidence = record["evidence"]
    ids = join_lines(sentence["id"] or "" for sentence in evidence)
    return record | format_evidence_cells(evidence) | {"evidence_ids": ids}
