import re
from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.joint.tags import MIN_SPAN_PROBABILITY, WordSpan, decode_spans, encode_tags

TAG_NAMES = ["O", *(position + type_ for type_ in "01" for position in "BILU")]
SPAN_PATTERN = re.compile(r"U(\d)|B(\d)(?:I\2)*L\2")


def compute_marginals_by_enumeration(logits):
    """Sum over every sequence of tags that a regular expression accepts."""
    weights, total = defaultdict(float), 0
    for tags in product(range(len(TAG_NAMES)), repeat=len(logits)):
        text = "".join(TAG_NAMES[tag].ljust(2, "O") for tag in tags)
        if set(SPAN_PATTERN.sub("", text)) <= {"O"}:
            total += (weight := np.exp(logits[range(len(logits)), tags].sum()))
            for match in SPAN_PATTERN.finditer(text):
                weights[match.start() // 2, match.end() // 2 - 1, int(match[0][1])] += weight
    return {span: weight / total for span, weight in weights.items()}


@pytest.mark.parametrize("seed", range(8))
def test_scores_are_marginal_probabilities(seed):
    counts = [4, 0, 1, 3]
    logits = np.random.default_rng(seed).normal(0, 3, (sum(counts), 1, len(TAG_NAMES)))
    by_context = np.split(logits[:, 0], np.cumsum(counts)[:-1])
    for spans, rows in zip(decode_spans(logits, counts), by_context, strict=True):
        expected = compute_marginals_by_enumeration(rows) if len(rows) else {}
        for first, last, type_id, score in spans:
            assert score == pytest.approx(expected[first, last, type_id])
            assert sum(expected[first, last, each] for each in (0, 1)) >= MIN_SPAN_PROBABILITY
        probable = {span for span, probability in expected.items() if probability > 0.6}
        assert probable <= {span[:3] for span in spans}


@given(st.dictionaries(st.tuples(st.integers(0, 39), st.integers(0, 39)), st.integers(0, 1)))
def test_nested_crossing_and_long_spans_survive_a_round_trip(types_by_ends):
    by_span = {(min(ends), max(ends)): type_id for ends, type_id in types_by_ends.items()}
    spans = [WordSpan(*span, type_id) for span, type_id in by_span.items()]
    tags = encode_tags(spans, 40, level_count=max(len(spans), 1))
    (decoded,) = decode_spans(30 * np.eye(len(TAG_NAMES))[tags], [40])
    assert [span[:3] for span in decoded] == sorted(span[:3] for span in spans)
