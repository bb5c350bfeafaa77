"""Merging the mentions of all documents into nodes.

Only an entity's fullest name identifies it across documents, so two entities never merge through
a short form that they share.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ptr.data.names import is_anaphor, normalize_name, select_fullest_name
from ptr.graph.aliases import Aliases
from ptr.graph.triples import TripleMention
from ptr.utils.disjoint_sets import DisjointSets
from ptr.utils.type_names import fold_type_name, normalize_type_name


@dataclass(eq=False, slots=True)
class Node:
    type: str | None
    name_counts: dict[str, int] = field(default_factory=dict)
    """How often each spelling of the name occurs."""
    aliases: set[str] = field(default_factory=set)
    user_name: str | None = None

    def select_name(self) -> str:
        """Prefer the user's name, then the commonest spelling, then one in mixed case."""
        counts = self.name_counts
        return self.user_name or min(
            counts, key=lambda name: (-counts[name], name.islower(), name.isupper(), name)
        )


class NodeIndex:
    def __init__(self, aliases: Aliases) -> None:
        self._aliases = aliases
        self._named_nodes: dict[tuple[str, str], Node] = {}
        """By normalized type and name."""
        self._local_nodes: dict[Hashable, Node] = {}
        """Entities that no name identifies, or whose fullest name is known only at the end."""
        self._merged = DisjointSets[Node]()
        self._find_named_node = cache(self._create_named_node)

    def add(self, mention: TripleMention, document_key: Hashable) -> Node:
        name, entity_type, entity_id = mention.name or mention.text, mention.type, mention.entity_id
        is_named = mention.name or entity_id is None
        node = self._find_named_node(name, entity_type) if is_named else None
        if node is None:
            key = (
                document_key,
                fold_type_name(entity_type or ""),
                entity_id or (name, mention.start),
            )
            node = self._local_nodes.setdefault(key, Node(entity_type))
        node.name_counts[name] = node.name_counts.get(name, 0) + 1
        node.aliases.update(mention.aliases or (mention.text,))
        return node

    def build_records(self) -> tuple[list[dict[str, Any]], dict[Node, int]]:
        """Return the records in order of name, and the index of each node's record."""
        for node in self._local_nodes.values():
            self._resolve_local_node(node)
        self._merge_short_forms()
        groups = defaultdict(list)
        for node in [*self._named_nodes.values(), *self._local_nodes.values()]:
            groups[self._merged.find(node)].append(node)
        names = {
            root: next(filter(None, (each.user_name for each in members)), root.select_name())
            for root, members in groups.items()
        }
        roots = sorted(groups, key=lambda root: (names[root].casefold(), root.type or ""))
        records = [
            _build_record(index, names[root], root.type, groups[root])
            for index, root in enumerate(roots)
        ]
        return records, {node: index for index, root in enumerate(roots) for node in groups[root]}

    def _create_named_node(self, name: str, entity_type: str | None) -> Node | None:
        """Return the node that `name` identifies in every document. An anaphor has none."""
        name_key, type_key = normalize_name(name), fold_type_name(entity_type or "")
        if user_name := self._aliases.find_name(name_key, type_key):
            name_key = normalize_name(user_name)
        elif is_anaphor(name):
            return None
        node = Node(entity_type, user_name=user_name)
        return self._named_nodes.setdefault((type_key, name_key), node)

    def _resolve_local_node(self, node: Node) -> None:
        name = select_fullest_name(sorted(node.name_counts))
        count = sum(node.name_counts.values())
        if named_node := self._find_named_node(name, node.type):
            named_node.name_counts[name] = named_node.name_counts.get(name, 0) + count
            named_node.aliases |= node.aliases
            self._merged.merge(node, named_node)

    def _merge_short_forms(self) -> None:
        """Merge a node into the only other one that has its name as an alias or as a word."""
        nodes, normalize = self._named_nodes, cache(normalize_name)
        candidates = defaultdict(set)
        for (type_key, _), node in nodes.items():
            for alias in node.aliases:
                if (other := nodes.get((type_key, normalize(alias)), node)) is not node:
                    candidates[other].add(node)
        for (type_key, name_key), node in nodes.items():
            for word in name_key.split():
                if (other := nodes.get((type_key, word), node)) is not node and other in candidates:
                    candidates[other].add(node)
        for node, full_nodes in candidates.items():
            if len(full_nodes) == 1:
                self._merged.merge(node, *full_nodes)


def _build_record(
    index: int, name: str, entity_type: str | None, members: Iterable[Node]
) -> dict[str, Any]:
    name = " ".join(name.split())
    spellings = {
        " ".join(alias.split()) for node in members for alias in (*node.aliases, *node.name_counts)
    }
    aliases = sorted(alias for alias in spellings - {name} if not is_anaphor(alias))
    entity_type = normalize_type_name(entity_type or "") or None
    return {"id": f"n{index}", "name": name, "type": entity_type, "aliases": aliases}
