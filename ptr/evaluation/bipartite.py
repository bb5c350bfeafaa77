"""Maximum matching in a bipartite graph."""

from collections import deque
from collections.abc import Mapping, Sequence


def find_maximum_matching(
    neighbors: Sequence[Sequence[int]], initial: Mapping[int, int]
) -> dict[int, int]:
    """Map as many left vertices as possible to distinct `neighbors`, by augmenting paths.

    A matched vertex stays matched, so those of `initial` have priority, then the lower indices.
    """
    right_by_left = dict(initial)
    left_by_right = {right: left for left, right in initial.items()}
    for root in range(len(neighbors)):
        if root not in right_by_left:
            right, parents = _find_augmenting_path(root, neighbors, left_by_right)
            while right is not None:
                left = left_by_right[right] = parents[right]
                right_by_left[left], right = right, right_by_left.get(left)
    return right_by_left


def _find_augmenting_path(
    root: int, neighbors: Sequence[Sequence[int]], left_by_right: Mapping[int, int]
) -> tuple[int | None, dict[int, int]]:
    """Return a reachable unmatched right vertex, if any, and each right vertex's predecessor."""
    parents: dict[int, int] = {}
    queue = deque([root])
    while queue:
        left = queue.popleft()
        for right in neighbors[left]:
            if right not in parents:
                parents[right] = left
                if right not in left_by_right:
                    return right, parents
                queue.append(left_by_right[right])
    return None, parents
