import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ptr.batching import batch_by_token_count, pack, pack_pairs, to_onnx_inputs
from ptr.tokenization.prompt_encoder import EncodedPair
from ptr.tokenization.tokenizer import EncodedSequence


@st.composite
def draw_shared_context_pairs(draw):
    """Each token's id tells which context or prompt it is in, and at which position."""
    lengths = draw(st.lists(st.integers(3, 40), min_size=1, max_size=4))
    pairs = []
    for pair_index in range(draw(st.integers(1, 12))):
        context_index = draw(st.integers(0, len(lengths) - 1))
        context = tuple(100 * context_index + index for index in range(lengths[context_index]))
        prompt = tuple(1000 + 100 * pair_index + i for i in range(draw(st.integers(1, 9))))
        ends = sorted(draw(st.lists(st.integers(1, len(context) - 2), min_size=4, max_size=4)))
        mentions = tuple(ends if draw(st.booleans()) else ends[2:] + ends[:2])
        pairs.append(EncodedPair(context, prompt, (len(context + prompt) - 1,), (True,), mentions))
    return pairs


@given(draw_shared_context_pairs(), st.booleans())
def test_prompt_attends_to_itself_and_to_the_context_between_its_mentions(pairs, bucketed):
    batch = to_onnx_inputs(pack_pairs(pairs, bucketed))
    ids = batch["input_ids"]
    for index, pair in enumerate(pairs):
        context, mentions = pair.context_ids, pair.mention_positions
        between = context[min(mentions) - 1 : max(mentions) + 2]
        keys = ids[batch["prompt_keys"][index][batch["prompt_mask"][index]]]
        assert keys.tolist() == sorted({context[0], *between, context[-1], *pair.prompt_ids})
        assert ids[batch["mask_positions"][index]].tolist() == [pair.prompt_ids[-1]]
    token_count = len({id_ for pair in pairs for id_ in pair.input_ids})
    assert (
        token_count
        <= len(ids)
        <= (max(token_count + 15, token_count * 1.125) if bucketed else token_count)
    )
    queries = np.concatenate([batch["text_rows"].ravel(), batch["prompt_rows"].ravel()])
    tokens = np.unique(queries)
    assert (len(tokens), queries[batch["output_rows"][tokens]].tolist()) == (
        token_count,
        tokens.tolist(),
    )


@given(draw_shared_context_pairs(), st.integers(1, 200))
def test_batches_have_each_pair_once_and_stay_near_the_token_count(pairs, token_count):
    batches = batch_by_token_count(pairs, token_count)
    assert sorted(index for batch in batches for index in batch) == list(range(len(pairs)))
    for batch in batches:
        assert len(pack([pairs[index] for index in batch])["input_ids"]) <= token_count + 9 * 40 + 9


def test_identical_sequences_count_in_full():
    sequence = EncodedSequence([7] * 100, [0] * 100, list(range(100)))
    assert list(map(len, batch_by_token_count([sequence] * 6, 200))) == [2, 2, 2]
