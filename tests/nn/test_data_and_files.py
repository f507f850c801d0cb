"""DataLoader, save and load."""

import io
import pickle

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.utils.data import DataLoader, TensorDataset


@pytest.mark.parametrize(
    ("drop_last", "expected"), [(False, [[0, 1], [2, 3], [4]]), (True, [[0, 1], [2, 3]])]
)
def test_batches_come_in_order(drop_last, expected, device):
    loader = DataLoader(TensorDataset(tg.arange(5, device=device)), 2, drop_last=drop_last)
    assert [x.tolist() for (x,) in loader] == expected and len(loader) == len(expected)


def test_shuffling_keeps_pairs_changes_each_epoch_and_follows_the_seed(device):
    x = tg.arange(20, device=device)
    loader = DataLoader(TensorDataset(x, -x), batch_size=6, shuffle=True)

    def epoch():
        return [pair for a, b in loader for pair in zip(a.tolist(), b.tolist(), strict=True)]

    tg.manual_seed(1)
    first, second = epoch(), epoch()
    tg.manual_seed(1)
    assert epoch() == first != second
    assert sorted(first) == sorted(second) == [(n, -n) for n in range(20)]


def test_any_sequence_is_collated_field_by_field(device):
    samples = [({"x": tg.full((2,), n, device=device)}, n, np.ones(3, np.float32), "name") for n in range(2)]
    ((fields, labels, arrays, names),) = DataLoader(samples, batch_size=2)
    assert (fields["x"].tolist(), labels.tolist(), names) == ([[0, 0], [1, 1]], [0, 1], ["name", "name"])
    assert (arrays.shape, arrays.dtype) == ((2, 3), tg.float32)


def test_bad_data_is_refused():
    with pytest.raises(ValueError, match="one length"):
        TensorDataset(tg.ones(2), tg.ones(3))
    with pytest.raises(ValueError, match="batch_size"):
        DataLoader([1], batch_size=0)


def test_a_state_dict_survives_a_file(tmp_path, device):
    state = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2)).to(device).state_dict()
    state["file"] = tg.tensor([True], device=device)
    tg.save(state, tmp_path / "model.pt")
    loaded = tg.load(tmp_path / "model.pt", map_location=device)

    def contents(state):
        return [(name, x.dtype, x.device, x.tolist()) for name, x in state.items()]

    assert contents(loaded) == contents(state)
    assert [path.name for path in tmp_path.iterdir()] == ["model.pt"]


def test_a_failed_save_keeps_the_old_file(tmp_path):
    tg.save({"w": tg.ones(1)}, tmp_path / "model.pt")
    with pytest.raises(NotImplementedError, match="state_dict"):
        tg.save(nn.Linear(1, 1), tmp_path / "model.pt")
    assert tg.load(tmp_path / "model.pt")["w"].tolist() == [1]


def npz_of_objects():
    content = io.BytesIO()
    np.savez(content, w=np.array([{}]))
    return content.getvalue()


@pytest.mark.parametrize(
    "content", [b"", b"PK\x03\x04 cut short", pickle.dumps({}), npz_of_objects()], ids=range(4)
)
def test_load_refuses_pickles_and_damaged_files(content):
    with pytest.raises(RuntimeError, match="not an npz file"):
        tg.load(io.BytesIO(content))
