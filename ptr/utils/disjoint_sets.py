"""A union-find structure."""

from collections.abc import Hashable


class DisjointSets[Element: Hashable]:
    """An element is alone in its set until it is merged."""

    def __init__(self) -> None:
        self._parents: dict[Element, Element] = {}

    def find(self, element: Element) -> Element:
        """Return the representative of the set of `element`."""
        root = element
        while root in self._parents:
            root = self._parents[root]
        while element != root:
            self._parents[element], element = root, self._parents[element]
        return root

    def merge(self, element: Element, other: Element) -> None:
        """Merge two sets. The representative of `other` represents the result."""
        root, other_root = self.find(element), self.find(other)
        if root != other_root:
            self._parents[root] = other_root
