"""From a data set's memory-mapped arrays to tensors."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from posecore.compute.devices import free_memory
from posecore.data.seeded import generator
from posecore.data.store import Column, Store

Batch = dict[str, Tensor]
RESIDENT_SHARE = 0.3


class Loader:
    """Gathers a whole batch with one indexing operation for each field."""

    def __init__(self, columns: Mapping[str, Column], device: torch.device, rows: np.ndarray | None = None) -> None:
        """With `rows`, it holds only those of the columns."""
        self._columns = columns
        self._device = device
        self._rows = rows
        self._resident: Batch = {}

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())) if self._rows is None else self._rows)

    def take(self, rows: np.ndarray) -> Batch:
        rows = rows if self._rows is None else self._rows[rows]
        if not self._resident:
            return self.place({name: column[rows] for name, column in self._columns.items()})
        index = self.place({"rows": rows})["rows"]
        # Rows are moved as bytes, because not every type can be indexed on every device.
        return {
            name: values.view(torch.uint8)
            .index_select(0, index)
            .view(values.dtype)
            .view(-1, *self._columns[name].shape[1:])
            for name, values in self._resident.items()
        }

    def keep_on_device(self) -> None:
        """Copy the data to the GPU once, if that leaves most of its memory for the network."""
        size = sum(math.prod(column.shape) * column.dtype.itemsize for column in self._columns.values())
        if size > RESIDENT_SHARE * free_memory(self._device):
            return
        for name, column in self._columns.items():
            dtype = torch.from_numpy(column[:1]).dtype
            whole = torch.empty(len(column), math.prod(column.shape[1:]), dtype=dtype, device=self._device)
            start = 0
            for block in column.blocks():
                whole[start : start + len(block)] = torch.from_numpy(block).view(len(block), -1)
                start += len(block)
            self._resident[name] = whole

    def place(self, arrays: Mapping[str, np.ndarray]) -> Batch:
        """Arrays as tensors on the device, without waiting for the copy."""
        batch = {name: torch.from_numpy(values) for name, values in arrays.items()}
        if self._device.type == "cpu":
            return batch
        return {name: values.pin_memory().to(self._device, non_blocking=True) for name, values in batch.items()}

    def in_order(self, batch_size: int, part: slice = slice(None)) -> Iterator[Batch]:
        rows = range(len(self))[part]
        return (self.take(np.array(rows[start : start + batch_size])) for start in range(0, len(rows), batch_size))


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return generator(seed, f"epoch {epoch}").permutation(count)


def rows_of_step(step: int, batch_size: int, count: int, seed: int) -> np.ndarray:
    """The rows of a training step. Shuffled epochs follow each other without a gap, so every batch is full."""
    epoch, position = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), count)
    return np.concatenate([_shuffled(count, seed, e)[position[epoch == e]] for e in np.unique(epoch).tolist()])


def unit_images(images: Tensor) -> Tensor:
    """Bytes (n, height, width[, 3]) to floats from 0 to 1, (n, colours, height, width)."""
    return (images[:, None] if images.ndim == 3 else images.permute(0, 3, 1, 2)) / 255


class PoseDataset(Dataset[Any]):
    """A split of a rendered data set, as a plain PyTorch `Dataset`.

    A sample maps each stored field's name to a tensor. `image` is float32 (colours, height, width), from 0 to 1.
    `transform` is given each sample, and what it returns takes that one's place.
    """

    def __init__(
        self, folder: str | os.PathLike[str], split: str = "train", transform: Callable[[Batch], Any] | None = None
    ) -> None:
        self.store = Store(folder)
        self.split = split
        self.transform = transform
        self._columns = self.store.split(split)

    def __len__(self) -> int:
        return len(self._columns["image"])

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[Any]:
        batch = Loader(self._columns, torch.device("cpu")).take(np.asarray(indices))
        batch["image"] = unit_images(batch["image"])
        samples = [dict(zip(batch, sample, strict=True)) for sample in zip(*batch.values(), strict=True)]
        return samples if self.transform is None else [self.transform(sample) for sample in samples]

    def __reduce__(self) -> tuple[type["PoseDataset"], tuple[object, ...]]:
        """Travel to a `DataLoader`'s workers as a path, not as a copy of the arrays."""
        return type(self), (self.store.folder, self.split, self.transform)
