"""One extractor serves interleaved calls, threads and worker processes."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ptr import InputError, PTRModel, RelationExtractor, Rules
from tests.support import ROOT, make_document, make_documents, save_tiny_tagger

WORKER_SCRIPT = """
import multiprocessing, sys

def predict_with_inherited_extractor(record):
    return extractor.predict(record)[0]

if __name__ == "__main__":
    import datasets, torch
    from ptr import RelationExtractor
    from tests.support import make_records

    torch.set_num_threads(2)
    torch.ones(999, 999) @ torch.ones(999, 999)
    records = [r | {"text": r["text"] + " and a thing" * 30} for r in make_records(8)]
    for precision in ("fp32", "int8"):
        extractor = RelationExtractor.from_pretrained(sys.argv[1], precision=precision)
        expected = [extractor.predict(record)[0]["relation"] for record in records]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results = pool.map(predict_with_inherited_extractor, records)
        assert [each["relation"] for each in results] == expected
        dataset = datasets.Dataset.from_list(records).map(
            lambda batch: {"predicted": [each["relation"] for each in extractor.predict(batch)]},
            batched=True,
            num_proc=2,
        )
        assert list(dataset["predicted"]) == expected
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert [each["relation"] for each in pool.apply(extractor.predict, [records])] == expected
"""


@pytest.fixture(scope="module", params=["fp32", "int8"])
def extractor(request, document_model_directory, tmp_path_factory):
    tags = {"ada": "B-PER", "x0": "B-FIRM"}
    tagger = save_tiny_tagger(tmp_path_factory.mktemp("tagger"), tags)
    model = PTRModel.from_pretrained(document_model_directory)
    return RelationExtractor(model, request.param, ner_model=tagger)


def test_extractor_is_immutable(extractor):
    for name in ("rules", "scorer", "threshold"):
        with pytest.raises(AttributeError):
            setattr(extractor, name, None)


def test_extractor_pickles_before_and_after_use(extractor):
    inputs = ["ada works at x0 <mask>.", *make_documents(3)]
    unused = pickle.loads(pickle.dumps(extractor))
    extractor.warm_up(raw_text=True)
    expected = extractor.extract(inputs, threshold=0)
    used = pickle.loads(pickle.dumps(extractor))
    assert unused.extract(inputs, threshold=0) == used.extract(inputs, threshold=0) == expected
    assert expected[0]["subject"]["text"] == "ada"


def test_threads_get_the_results_of_sequential_calls(extractor):
    inputs = [*make_documents(24), "ada works at x0."] * 2
    fresh = pickle.loads(pickle.dumps(extractor))
    with ThreadPoolExecutor(8) as executor:
        actual = list(executor.map(lambda each: fresh.extract(each, threshold=0), inputs))
    assert actual == [extractor.extract(each, threshold=0) for each in inputs]


def test_interleaved_calls_raise_only_their_own_errors(encoder):
    extractor = RelationExtractor(PTRModel.from_encoder(encoder(), Rules.load("conll04")))
    invalid = extractor.extract_stream([make_document("a b", {"a": "DRUG", "b": "DRUG"})])
    next(invalid)
    assert extractor.extract(make_document("a b", {"a": "Loc"})) == []
    with pytest.raises(InputError, match="found DRUG"):
        next(invalid)


def test_callers_tokenizer_is_neither_changed_nor_shared(model):
    extractor, documents = RelationExtractor(model), make_documents(2)
    expected = extractor.predict(documents)
    assert not model.tokenizer.backend_tokenizer.encode_special_tokens
    model.tokenizer(["a", "b c"], padding=True, truncation=True, max_length=3)
    assert extractor.predict(documents) == expected


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_extractor_works_in_forked_and_spawned_workers(trained_model_directory, tmp_path):
    directory = shutil.copytree(trained_model_directory, tmp_path / "model")
    (tmp_path / "workers.py").write_text(WORKER_SCRIPT)
    command = [sys.executable, tmp_path / "workers.py", directory]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "2"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
