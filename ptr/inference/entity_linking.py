"""Giving the mentions of one entity an `entity_id`: by name, and by a model's link scores."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ptr.data.linking import link_by_name
from ptr.joint.links import LinkScores, merge_by_score
from ptr.schema.documents import Mention


def assign_entity_ids(
    text: str, mentions: Sequence[Mention], scores: LinkScores | None = None
) -> tuple[Mention, ...]:
    """Only an entity with several mentions gets an id."""
    entities = link_by_name(text, mentions)
    if scores is not None:
        entities = merge_by_score(entities, scores)
    repeated = (entity for entity, count in Counter(entities).items() if count > 1)
    ids = {entity: f"e{number}" for number, entity in enumerate(repeated, 1)}
    return tuple(
        replace(mention, entity_id=ids[entity]) if entity in ids else mention
        for mention, entity in zip(mentions, entities, strict=True)
    )
