import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from ptr.essay.data import Columns, to_essays
from ptr.essay.model import EssayModel, collate_windows
from ptr.essay.scales import infer_scales
from tests.support import make_essays, save_tiny_encoder


@pytest.mark.parametrize(
    "architecture", ["bert", "roberta", "distilbert", "electra", "modernbert", "nezha"]
)
@torch.no_grad()
def test_packed_pooled_states_match_padded_encoder(tmp_path, architecture):
    save_tiny_encoder(tmp_path, architecture, AutoModel)
    records = [*make_essays(5), make_essays(1)[0] | {"text": " ".join(map(str, range(70)))}]
    essays = to_essays(records, Columns())
    model = EssayModel.from_encoder(tmp_path, Columns(), infer_scales(essays, ["score"], {})).eval()
    windows = [w for windows in model.create_window_encoder().encode(essays) for w in windows]
    assert len(windows) > len(essays)

    inputs = model.tokenizer.pad({"input_ids": [w.input_ids for w in windows]}, return_tensors="pt")
    if architecture in ("bert", "electra", "nezha"):
        type_ids = [torch.tensor(window.type_ids) for window in windows]
        inputs["token_type_ids"] = pad_sequence(type_ids, batch_first=True)
    hidden_states = AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state
    expected = [
        torch.stack([states[: w.essay_start].mean(0), states[w.essay_start : len(w)].mean(0)])
        for states, w in zip(hidden_states, windows, strict=True)
    ]
    actual = model(**collate_windows(windows))["pooled_states"]
    torch.testing.assert_close(actual, torch.stack(expected))
