"""`build_graph`: from triples to a graph."""

import logging
from pathlib import Path

from ptr.data.formats.registry import ReadOptions
from ptr.graph.aliases import Aliases, AliasSource
from ptr.graph.edges import EdgeIndex
from ptr.graph.graph import Graph
from ptr.graph.nodes import NodeIndex
from ptr.graph.reading import TripleSource, read_triples
from ptr.rules import Rules
from ptr.utils.errors import ArgumentError

logger = logging.getLogger(__name__)


def build_graph(
    triples: TripleSource,
    *,
    aliases: AliasSource | None = None,
    threshold: float | None = None,
    rules: Rules | str | Path | None = None,
    skip_invalid: bool = False,
) -> Graph:
    """Merge mentions into nodes, and triples into edges.

    Args:
        triples: A file or a directory that `extract` wrote, or triples or documents as dicts.
        aliases: A file, or a mapping from each alias to its name or from each name to a list of
            its aliases.
        threshold: Omits the triples with a lower score. Those without a score are kept.
        rules: Merges a relation with its inverse, and the two directions of a symmetric one.
        skip_invalid: Skip and count invalid records instead of raising the first error.

    Raises:
        InputError: If an argument, a file or a record is invalid.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise ArgumentError(f"expected `threshold` from 0 to 1, found {threshold!r}.")
    nodes = NodeIndex(Aliases(aliases))
    edges = EdgeIndex(Rules.load(rules) if isinstance(rules, str | Path) else rules)
    triple_count = 0
    options = ReadOptions(skip_invalid=skip_invalid, is_streaming=True)
    for document_key, members in read_triples(triples, options):
        triple_count += len(members)
        for triple in members:
            if threshold and triple.score is not None and triple.score < threshold:
                continue
            if relation := edges.find_relation(triple.relation):
                source = nodes.add(triple.subject, document_key)
                edges.add(source, relation, nodes.add(triple.object, document_key), triple)
    node_records, node_indices = nodes.build_records()
    input_paths = [each for each in (triples, aliases) if isinstance(each, str | Path)]
    graph = Graph(node_records, edges.build_records(node_records, node_indices), input_paths)
    logger.log(
        logging.INFO if graph.edges else logging.WARNING,
        "Read %d triples. The graph has %d nodes and %d edges.",
        *(triple_count, len(graph.nodes), len(graph.edges)),
    )
    return graph
