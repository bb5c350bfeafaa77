from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from ptr import PTRModel, RelationExtractor
from ptr.backends.onnx.backend import OnnxBackend
from ptr.backends.onnx.relation_graph import build_relation_graph
from ptr.backends.runtime import RuntimeConfig
from ptr.batching import pack
from ptr.inference.pair_scorer import list_word_logit_names
from ptr.modeling.calibration import Calibration
from ptr.modeling.encoder_adapters import list_packed_architectures
from ptr.training.post_training import Int8GraphCache, measure_int8_error
from tests.support import ROOT, make_documents, make_records, make_rules, to_pairs


def create_perturbed_model(encoder, shares_context):
    """No weight is left at a value, such as zero or one, that would hide a mistake."""
    model = PTRModel.from_encoder(encoder, make_rules())
    model.set_shares_context(shares_context)
    model.set_calibration(Calibration(temperature=2, negative_shift=0.5, negative_floor=0.2))
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.03 * torch.randn_like(weight)
    return model, model.create_prompt_encoder().encode(to_pairs(make_documents(3)))


def run_graph(graph, pairs, output_names):
    return OnnxBackend(graph, pack, RuntimeConfig()).run_batch(pack(pairs), output_names)


@pytest.mark.parametrize("shares_context", [False, True])
@pytest.mark.parametrize("architecture", list_packed_architectures())
def test_graph_equals_the_model_in_fp32_and_is_near_it_in_int8(
    encoder, architecture, shares_context
):
    model, pairs = create_perturbed_model(encoder(architecture), shares_context)
    graph = build_relation_graph(model, "fp32")
    onnx.checker.check_model(graph, full_check=True)
    output = model(**model.collate(pairs))
    actual = run_graph(graph, pairs, ["logits", "pair_features", *list_word_logit_names(5)])
    expected = output.logits, output.pair_features, *output.word_logits
    for array, tensor in zip(actual, expected, strict=True):
        np.testing.assert_allclose(array, tensor.detach(), atol=2e-4)
    pairs = [replace(pair, label_mask=(True,) * 4) for pair in pairs]
    assert 0 < measure_int8_error(model, pairs, Int8GraphCache()) < 0.05


def test_graph_keeps_the_stored_input_and_output_names(encoder):
    stored = onnx.load(ROOT / "tests/stored/export_1/model.onnx").graph
    current = onnx.load_from_string(
        build_relation_graph(create_perturbed_model(encoder(), True)[0], "int8")
    ).graph
    assert {each.name for each in current.input} == {each.name for each in stored.input}
    assert [each.name for each in current.output] == [each.name for each in stored.output]


@pytest.fixture(scope="module", params=[False, True])
def int8_case(encoder, request):
    model, pairs = create_perturbed_model(encoder(), request.param)
    backend = OnnxBackend(build_relation_graph(model, "int8"), pack, RuntimeConfig())
    return backend, pairs, np.vstack([backend.run_batch(pack([p]), ["logits"])[0] for p in pairs])


@given(st.lists(st.integers(0, 23), min_size=1, max_size=30))
def test_int8_logits_do_not_depend_on_the_batch(int8_case, indices):
    backend, pairs, expected = int8_case
    (actual,) = backend.run_batch(pack([pairs[index] for index in indices]), ["logits"])
    np.testing.assert_allclose(actual, expected[indices], atol=1e-4)


def test_parallel_batches_are_returned_in_input_order(int8_case):
    backend, pairs, expected = int8_case
    (actual,) = backend.run(pairs * 9, ["logits"])
    np.testing.assert_allclose(actual, np.vstack([expected] * 9), atol=1e-4)


def test_adjacent_int8_weights_cannot_overflow_without_vnni(model):
    tensors = onnx.load_from_string(build_relation_graph(model, "int8")).graph.initializer
    matrices = [numpy_helper.to_array(t) for t in tensors if t.data_type == onnx.TensorProto.INT8]
    assert len(matrices) == 8
    for matrix in matrices:
        assert 255 * np.abs(matrix[::2].astype(int) + matrix[1::2]).max() < 2**15


def test_int8_cache_is_rebuilt_only_when_the_model_changes(model):
    cache = Int8GraphCache()
    first = cache.get_graphs(model)["model.onnx"]
    assert cache.get_graphs(model)["model.onnx"] is first
    model.head.masks[0].weight.data[0, 0] += 1
    second = cache.get_graphs(model)["model.onnx"]
    model.set_calibration(Calibration(negative_shift=99))
    assert len({first, second, cache.get_graphs(model)["model.onnx"]}) == 3


def test_int8_extractor_is_a_snapshot(model):
    extractor, records = RelationExtractor(model, "int8"), make_records(1)
    expected = extractor.predict(records)
    model.set_calibration(Calibration(negative_shift=99))
    assert extractor.predict(records) == expected
    assert RelationExtractor(model, "int8").predict(records)[0]["relation"] == "none"
