"""Run with `CUDA_VISIBLE_DEVICES=0 pytest tests/test_gpu.py`."""

import pytest
import torch

from ptr import PTRArguments, PTRModel, PTRTrainer, RelationExtractor
from ptr.essay import EssayScorer, EssayTrainer
from ptr.nsp import NSPClassifier
from tests.support import ARCHITECTURES, make_documents, make_essays, make_records

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU is visible")
TOLERANCES = {"fp32": 1e-4, "auto": 0.03}


def predict_probabilities(directory, records, device, precision, **options):
    extractor = RelationExtractor.from_pretrained(directory, device, precision, **options)
    predictions = extractor.predict(records, top_k=4)
    return {
        (prediction["id"], each["relation"]): each["score"]
        for prediction in predictions
        for each in prediction["top_k"]
    }


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    "records", [make_records(48), make_documents(12)], ids=["pairs", "documents"]
)
def test_gpu_trained_model_predicts_same_on_cpu(encoder, rules, tmp_path, architecture, records):
    model = PTRModel.from_encoder(encoder(architecture), rules)
    trainer = PTRTrainer(model, PTRArguments(tmp_path, max_steps=20, learning_rate=1e-3), records)
    trainer.train()
    trainer.save_model()
    assert model.device.type == "cuda"
    expected = predict_probabilities(tmp_path, records, "cpu", "fp32")
    for precision, tolerance in TOLERANCES.items():
        actual = predict_probabilities(tmp_path, records, "cuda", precision)
        assert actual == pytest.approx(expected, abs=tolerance * 3)


@pytest.mark.parametrize("precision", TOLERANCES)
def test_zero_shot_predictions_match_cpu(entailment, next_sentence, rules, precision):
    records, tolerance = make_records(12), TOLERANCES[precision]
    expected = predict_probabilities(entailment, records, "cpu", "fp32", rules=rules)
    actual = predict_probabilities(entailment, records, "cuda", precision, rules=rules)
    assert actual == pytest.approx(expected, abs=tolerance)

    def predict_scores(**options):
        classifier = NSPClassifier.from_pretrained(next_sentence, labels=["a", "town"], **options)
        return [
            prediction["score"]
            for prediction in classifier.predict([record["text"] for record in records])
        ]

    expected = predict_scores(device="cpu", precision="fp32")
    assert predict_scores(device="cuda", precision=precision) == pytest.approx(
        expected, abs=tolerance
    )


def test_gpu_trained_essay_model_predicts_same_on_cpu(encoder, tmp_path):
    essays, args = make_essays(24), PTRArguments(tmp_path, frozen_layers=1)
    trainer = EssayTrainer(essays, args=args, model=encoder())
    trainer.train()
    trainer.save_model()

    def predict_scores(*runtime_arguments):
        predictions = EssayScorer.from_pretrained(tmp_path, *runtime_arguments).predict(essays)
        return [prediction["raw_score"] for prediction in predictions]

    for precision, tolerance in TOLERANCES.items():
        assert predict_scores("cuda", precision) == pytest.approx(
            predict_scores("cpu", "fp32"), abs=3 * tolerance
        )
