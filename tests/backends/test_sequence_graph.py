import numpy as np
import pytest
import transformers

from ptr import InputError
from ptr.backends.onnx.backend import OnnxBackend
from ptr.backends.onnx.builder import GraphBuilder
from ptr.backends.onnx.quantization import FloatWeights
from ptr.backends.onnx.sequence_graph import build_sequence_graph
from ptr.backends.runtime import RuntimeConfig
from ptr.inference.text_pair_model import TextPairModel
from ptr.inference.text_pair_scorer import TextPairScorer
from ptr.tokenization.text_pairs import TextPair
from tests.support import save_tiny_encoder

PAIRS = [
    TextPair("the firm met a person " * n, "a town " * (n % 3 + 1), 4, soft_positions=n == 2)
    for n in (1, 2, 9, 24)
]
DEBERTA_V3 = {
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "position_buckets": 16,
    "pos_att_type": ["p2c", "c2p"],
    "norm_rel_ebd": "layer_norm",
}


def save_entailment_model(directory, architecture, **settings):
    head, labels = transformers.AutoModelForSequenceClassification, {0: "other", 1: "entailment"}
    return save_tiny_encoder(directory, architecture, head, id2label=labels, **settings)


@pytest.mark.parametrize(
    "architecture", ["next sentence", "bert", "roberta", "electra", "distilbert", "deberta-v2"]
)
def test_graph_equals_the_classifier_in_fp32_and_is_near_it_in_int8(
    next_sentence, tmp_path, architecture
):
    settings = DEBERTA_V3 | {"pooler_hidden_size": 32} if architecture == "deberta-v2" else {}
    name = (
        next_sentence
        if " " in architecture
        else save_entailment_model(tmp_path, architecture, **settings)
    )
    exact, quantized = (
        TextPairScorer.load(name, RuntimeConfig("cpu", precision)).score(PAIRS)
        for precision in ("fp32", "int8")
    )
    assert exact != quantized == pytest.approx(exact, abs=0.02)

    loaded = TextPairModel.load(name, "cpu")
    sequences = loaded.encoder.encode(PAIRS if " " in architecture else PAIRS[2:])
    graph = build_sequence_graph(loaded.model, FloatWeights(GraphBuilder()), "sequence_logits")
    backend = loaded.create_scorer(RuntimeConfig(precision="int8")).backend
    (actual,) = OnnxBackend(graph, backend.collate, RuntimeConfig()).run(sequences, ["logits"])
    expected = loaded.model(**loaded.collate(sequences)).logits.detach()
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_architecture_without_onnx_rejects_int8(tmp_path):
    with pytest.raises(InputError, match="no int8 implementation"):
        TextPairScorer.load(
            save_entailment_model(tmp_path, "deberta-v2"), RuntimeConfig(precision="int8")
        )
