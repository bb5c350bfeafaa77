import numpy as np
import pytest
import torch

from ptr import InputError, PTRArguments, PTRModel, PTRTrainer, RelationExtractor, Rules
from ptr.training.sampler import PADDING_INDEX
from tests.support import make_documents, make_records


def test_soft_loss_is_the_weighted_mean_of_the_hard_losses(model):
    torch.manual_seed(0)
    words = [torch.randn(3, len(choices)) for choices in model.rules.mask_words]
    targets = torch.rand(3, 4).softmax(1)
    hard = torch.stack(
        [torch.stack(model.head.compute_losses(words, torch.full([3], n))) for n in range(4)]
    )
    expected = (hard * targets.T[:, None]).sum(0)
    torch.testing.assert_close(torch.stack(model.head.compute_losses(words, targets)), expected)


def test_targets_follow_the_students_label_order(trained_model_directory, encoder, files, tmp_path):
    table = Rules.load(files.rules).to_dict()
    rules = Rules(table | {"rules": dict(reversed(table["rules"].items()))})
    records, model = make_records(40), PTRModel.from_encoder(encoder(), rules)
    trainer = PTRTrainer(
        model,
        PTRArguments(tmp_path),
        [*records[:2], *records[3:12:4]],
        unlabeled_dataset=records,
        teacher=trained_model_directory,
    )
    dataset, (prediction,) = (
        trainer.train_dataset,
        RelationExtractor.from_pretrained(trained_model_directory).predict(records[:1], top_k=4),
    )
    squares = {best["relation"]: best["score"] ** 2 for best in prediction["top_k"]}
    expected = np.array([squares[label] for label in rules.labels])
    first = next(each for each in dataset.instances if each.target is not None)
    hard, soft = dataset.collate([dataset[1], dataset[PADDING_INDEX], first])["targets"]
    assert hard.tolist() == [label == "employs" for label in rules.labels]
    np.testing.assert_allclose(soft, expected / expected.sum(), atol=1e-4)


def test_labeled_pairs_fill_a_fifth_of_an_epoch(trained_model_directory, encoder, files, tmp_path):
    model, records = PTRModel.from_encoder(encoder(), Rules.load(files.rules)), make_records(84)
    dataset = PTRTrainer(
        model,
        PTRArguments(tmp_path),
        records[:4],
        unlabeled_dataset=records[4:],
        teacher=trained_model_directory,
    ).train_dataset
    assert (len(dataset), sum(pair.id == "e0" for pair in dataset.pairs)) == (100, 5)


def test_unlabeled_texts_give_the_student_an_entity_head(
    document_model_directory, encoder, tmp_path
):
    teacher = PTRModel.from_pretrained(document_model_directory)
    model = PTRModel.from_encoder(encoder(), teacher.rules)
    dataset = PTRTrainer(
        model,
        PTRArguments(tmp_path),
        unlabeled_dataset=[d["text"] for d in make_documents(30)],
        teacher=teacher,
    ).train_dataset
    assert [len(each.entities) for each in dataset.contexts] == [3, 2] * 30
    assert model.joint_settings.entity_types == ["DATE", "FIRM", "PER"]
    assert model.entity_vocabulary.types == ["DATE", "FIRM", "PER"]


def test_unlabeled_dataset_needs_a_teacher(model, tmp_path):
    with pytest.raises(InputError, match="needs a teacher"):
        PTRTrainer(model, PTRArguments(tmp_path), make_records(4), unlabeled_dataset=["a"])
