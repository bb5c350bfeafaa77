import numpy as np
import pytest

from ptr import PTRModel, RelationExtractor
from ptr.batching import DISTANCE_CLASS_COUNT
from tests.support import ROOT, make_documents, to_pairs

STORED_MODEL = ROOT / "tests" / "stored" / "relations_3"


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_pair_features_do_not_depend_on_the_prompts(precision):
    scorer = RelationExtractor(PTRModel.from_pretrained(STORED_MODEL), precision).scorer
    pairs = scorer.prompt_encoder.encode(to_pairs(make_documents(3)))
    actual = scorer.backend.run(pairs, ["pair_features"], contexts_only=True)
    np.testing.assert_allclose(actual, scorer.backend.run(pairs, ["pair_features"]), atol=1e-5)


def test_only_extract_applies_the_filter(run_cli, documents, tmp_path):
    model, records = PTRModel.from_pretrained(STORED_MODEL), make_documents(12)
    unfiltered = RelationExtractor(model)
    triples = unfiltered.extract(records)
    # Skips the pairs whose subject comes last.
    weights = [0] * 16 + [-1] * DISTANCE_CLASS_COUNT + [1] * DISTANCE_CLASS_COUNT
    model.config.pair_filter = [*weights, 0]
    assert triples
    assert [each["score"] for each in RelationExtractor(model).extract(records)] == pytest.approx(
        [t["score"] for t in triples if t["subject"]["start"] < t["object"]["start"]], abs=1e-5
    )
    model.config.pair_filter = [*weights, -99]
    extractor = RelationExtractor(model)
    assert extractor.extract(records) == []
    assert extractor.extract(records, screen=False) == triples
    assert extractor.extract(records, threshold=0) == unfiltered.extract(records, threshold=0)
    assert extractor.predict(records) == unfiltered.predict(records)

    model.save_pretrained(tmp_path / "model")
    run_cli("export", "--model", tmp_path / "model", "--output", tmp_path / "export")
    for directory in ("model", "export"):
        argv = "extract", "--model", tmp_path / directory, "--input", documents.test
        assert (run_cli(*argv).out, bool(run_cli(*argv, "--no_screen").out)) == ("", True)
