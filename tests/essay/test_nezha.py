import json
import math
from itertools import product

import pytest
import torch
from safetensors.torch import save_file

from ptr.essay import EssayScorer, EssayTrainer
from ptr.essay.nezha import NezhaConfig, NezhaModel, RelativeAttention
from ptr.training.arguments import PTRArguments
from tests.support import make_essays, make_tokenizer


def test_relative_attention_matches_reference():
    torch.manual_seed(0)
    config = NezhaConfig(hidden_size=8, num_attention_heads=2, max_relative_position=2)
    layer, hidden_states = RelativeAttention(config).eval(), torch.randn(6, 8)

    def embed_distance(distance):
        row = min(max(distance, -2), 2) + 2
        return torch.tensor(
            [math.sin(row), math.cos(row), math.sin(row / 100), math.cos(row / 100)]
        )

    actual = layer(hidden_states[None])[0][0]
    for i, head in product(range(6), (slice(0, 4), slice(4, 8))):
        query, key, value = (
            projection(hidden_states)[:, head]
            for projection in (layer.query, layer.key, layer.value)
        )
        scores = [query[i] @ (key[j] + embed_distance(j - i)) / 2 for j in range(6)]
        weights = torch.stack(scores).softmax(0)
        expected = sum(weights[j] * (value[j] + embed_distance(j - i)) for j in range(6))
        torch.testing.assert_close(actual[i, head], expected)


@pytest.mark.parametrize(
    ("prefix", "config_overrides"),
    [("nezha", {}), ("bert", {"model_type": "bert", "use_relative_position": True})],
)
def test_published_checkpoint_loads_trains_and_saves(tmp_path, prefix, config_overrides):
    tokenizer, sizes = make_tokenizer("bert"), {"hidden_size": 16, "intermediate_size": 16}
    config = NezhaConfig(
        vocab_size=len(tokenizer), num_hidden_layers=2, num_attention_heads=2, **sizes
    )
    weights = NezhaModel(config).state_dict()
    save_file({f"{prefix}.{k}": v for k, v in weights.items()}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps(config.to_dict() | config_overrides))
    tokenizer.save_pretrained(tmp_path)
    essays = make_essays(8)
    trainer = EssayTrainer(essays, args=PTRArguments(tmp_path / "out", max_steps=2), model=tmp_path)
    loaded = trainer.model.encoder.state_dict()
    assert all(torch.equal(weights[name], weight) for name, weight in loaded.items())
    trainer.train()
    trainer.save_model()
    scorer = EssayScorer.from_pretrained(tmp_path / "out")
    assert scorer.predict(essays) == trainer.create_scorer().predict(essays)
    unbatched_score = scorer.predict(essays[0])[0]["raw_score"]
    assert unbatched_score == pytest.approx(scorer.predict(essays)[0]["raw_score"], abs=1e-3)
