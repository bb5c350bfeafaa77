"""One extractor for concurrent requests: each is validated alone, and runs in a batch."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

from more_itertools import ilen, split_into

from ptr.data.formats.records import parse_texts
from ptr.data.pairing import generate_pairs
from ptr.inference.extractor import RelationExtractor, parse_examples
from ptr.inference.joint_scorer import JointScorer
from ptr.schema.documents import Document, InputRecord, to_document
from ptr.server.batcher import MAX_BATCH_COST, Batcher
from ptr.server.limits import ServerLimits
from ptr.utils.limits import check_pair_count

type Method = Literal["extract_stream", "predict_stream"]

_PAIR_COST = 10
"""In characters."""


class QueueFullError(Exception):
    pass


@dataclass(frozen=True)
class _Job:
    method: Method
    options: dict[str, Any]
    records: Sequence[InputRecord]
    result_count: int
    cost: int
    batch_key: Hashable


class ExtractionService:
    def __init__(self, extractor: RelationExtractor, limits: ServerLimits) -> None:
        self._extractor, self._limits = extractor.with_pair_limit(limits.max_pairs), limits
        self._pending_count = 0
        # Large requests have their own thread, so that small ones do not wait for them.
        self._small_batcher, self._large_batcher = Batcher(self._run), Batcher(self._run)

    async def extract(
        self, documents: Sequence[Any], **options: Any
    ) -> list[tuple[Document, list[dict[str, Any]]]]:
        return await self._submit("extract_stream", documents, options)

    async def predict(self, examples: Sequence[Any], **options: Any) -> list[dict[str, Any]]:
        return await self._submit("predict_stream", examples, options)

    async def _submit(self, method: Method, rows: Sequence[Any], options: dict[str, Any]) -> Any:
        if self._pending_count >= self._limits.max_queue_length:
            raise QueueFullError
        self._pending_count += 1
        try:
            job = await asyncio.to_thread(self._create_job, method, rows, options)
            is_large = job.cost > MAX_BATCH_COST
            return await (self._large_batcher if is_large else self._small_batcher).submit(job)
        finally:
            self._pending_count -= 1

    def _create_job(self, method: Method, rows: Sequence[Any], options: dict[str, Any]) -> _Job:
        key: Hashable = method, *options.items()
        if method == "predict_stream":
            records: Sequence[InputRecord] = list(parse_examples(rows))
            result_count = pair_count = self._count_pairs(records)
        else:
            records = documents = list(map(to_document, parse_texts(rows)))
            listing = [replace(each, relations=None) for each in documents if each.mentions]
            result_count, pair_count = len(records), self._count_pairs(listing)
            key = key if self._can_batch(documents) else object()
        cost = sum(len(record.text) + 1 for record in records) + _PAIR_COST * pair_count
        return _Job(method, options, records, result_count, cost, key)

    def _count_pairs(self, records: Sequence[InputRecord]) -> int:
        pairs = generate_pairs(records, None, self._extractor.scorer.pair_settings.max_distance)
        count = ilen(islice(pairs, self._limits.max_pairs + 1))
        check_pair_count(count, self._limits.max_pairs)
        return count

    def _can_batch(self, documents: Sequence[Document]) -> bool:
        """`extract` checks entity types and sources per call, so a batch could hide an error."""
        types = {mention.type for each in documents for mention in each.mentions or ()}
        if types and not any(map(self._extractor.rules.accepts_type, types)):
            return False
        has_entity_head = isinstance(self._extractor.scorer, JointScorer)
        return has_entity_head or all(document.mentions for document in documents)

    def _run(self, jobs: Sequence[_Job]) -> list[list[Any]]:
        run = getattr(self._extractor, jobs[0].method)
        results = list(run([each for job in jobs for each in job.records], **jobs[0].options))
        return list(split_into(results, [job.result_count for job in jobs]))
