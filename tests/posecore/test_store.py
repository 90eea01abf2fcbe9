import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from posecore import PoseDataset, PosewrightError, Store
from posecore.data.loader import rows_of_step
from posecore.data.manifest import Manifest
from posecore.data.store import Column
from posecore.io.files import locked, replacing
from posecore.training.launch import World


@given(st.lists(st.integers(0, 6), min_size=1, max_size=5), st.data())
def test_a_column_over_shards_indexes_like_one_array(sizes, data):
    whole = np.arange(2 * (sum(sizes) + 1)).reshape(-1, 2)
    start = data.draw(st.integers(0, len(whole) - 1))
    column, expected = Column(np.split(whole, np.cumsum(sizes)[:-1]), range(start, len(whole))), whole[start:]
    row = st.integers(-len(expected), len(expected) - 1)
    for index in (
        data.draw(row),
        data.draw(st.slices(len(expected))),
        data.draw(st.lists(row)),
        expected[:, 0] % 4 == 0,
    ):
        assert np.array_equal(column[index], expected[index])
    with pytest.raises(IndexError):
        column[len(expected)]


@given(st.integers(1, 5000), st.integers(1, 40), st.integers(1, 600))
def test_shards_cover_every_row_once(rows, shards, chunk):
    manifest = Manifest(splits={"train": rows, "test": 0}, shards=shards, chunk_rows=chunk, settings=None, fields={})
    assert [row for shard in range(shards) for row in manifest.shard_rows(shard)] == list(range(rows))


@given(st.integers(1, 300), st.integers(1, 64))
def test_every_epoch_shows_every_sample_once(count, batch):
    seen = np.concatenate([rows_of_step(step, batch, count, 1) for step in range(2 * count // batch + 1)])
    assert sorted(seen[:count]) == sorted(seen[count : 2 * count]) == list(range(count))


@given(st.integers(0, 100), st.integers(1, 9))
def test_processes_share_samples_without_padding(count, size):
    shares = [range(count)[World(torch.device("cpu"), rank, size).share(count)] for rank in range(size)]
    assert [row for share in shares for row in share] == list(range(count))


@pytest.mark.parametrize("name", ["manifest.json", "shard-0-of-1/image.npy", "shard-0-of-1/label.npy"])
@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_truncated_file_is_named(bracket_data, tmp_path, name, keep):
    folder = shutil.copytree(bracket_data.folder, tmp_path / "copy")
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: int(keep * len(content))])
    with pytest.raises(PosewrightError, match=f"{name} is damaged"):
        Store(folder)


def test_a_newer_format_asks_for_an_upgrade(bracket_data, tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps(bracket_data.manifest.to_json() | {"version": 99}))
    with pytest.raises(PosewrightError, match="Upgrade"):
        Store(tmp_path)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "state"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match="full"), replacing(path) as file:
        file.write(b"half")
        raise OSError("full")
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"old"]


def test_a_second_job_is_kept_out(tmp_path):
    with locked(tmp_path, "a"), pytest.raises(PosewrightError, match="Another job"), locked(tmp_path, "a"):
        pass


def test_a_data_set_is_a_pytorch_dataset(bracket_data):
    dataset, stored = PoseDataset(bracket_data.folder, "test"), bracket_data.split("test")
    assert len(dataset) == len(list(iter(dataset))) == 200
    assert len(pickle.dumps(dataset)) < 1000
    batches = list(DataLoader(dataset, batch_size=64))
    assert batches[0]["image"].shape == (64, 1, 28, 28)
    assert np.array_equal((torch.cat([b["image"] for b in batches])[:, 0] * 255).round(), stored["image"])
    assert np.array_equal(dataset[-1]["rotation"], stored["rotation"][199])
