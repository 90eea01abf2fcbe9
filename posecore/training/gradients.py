"""The gradient of a batch. On a GPU the whole pass is recorded once as a CUDA graph, and replayed with one launch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from posecore.data.loader import Batch
from posecore.io.console import say

Pass = Callable[[Batch], Batch]
"""Runs forward and backward, and returns the values of each sample."""
WARM_UP_STEPS = 3


class Gradients:
    """Calling it leaves the gradient in each parameter's `grad`."""

    def __init__(self, run: Pass, parameters: list[nn.Parameter]) -> None:
        self._run, self._parameters = run, parameters

    def __call__(self, batch: Batch) -> Batch:
        for parameter in self._parameters:
            parameter.grad = None
        return {name: values.detach() for name, values in self._run(batch).items()}

    def forget(self) -> None:
        """Call this when the network may have replaced a tensor that the pass reads."""


class RecordedGradients(Gradients):
    """The pass must not wait for the device or copy to it, and must do the same work for batches of one size."""

    def __init__(self, run: Pass, parameters: list[nn.Parameter]) -> None:
        super().__init__(run, parameters)
        self._stream, self._size, self._steps, self._failed = torch.cuda.Stream(), 0, 0, False
        self._recording: tuple[torch.cuda.CUDAGraph, Batch, Batch, list[Tensor | None]] | None = None

    def __call__(self, batch: Batch) -> Batch:
        if (size := len(next(iter(batch.values())))) != self._size:
            self._size, self._steps, self._recording = size, 0, None
        self._steps += 1
        if self._steps <= WARM_UP_STEPS:  # Libraries set themselves up, on the stream that will be recorded.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                values = super().__call__(batch)
            torch.cuda.synchronize()
            return values
        if self._recording is None and not self._failed:
            self._record(batch)
        if self._recording is None:
            return super().__call__(batch)
        graph, inputs, values, gradients = self._recording
        for name, each in batch.items():
            inputs[name].copy_(each)
        graph.replay()
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        return values

    def forget(self) -> None:
        self._size = 0

    def _record(self, batch: Batch) -> None:
        graph, inputs = torch.cuda.CUDAGraph(), {name: each.clone() for name, each in batch.items()}
        try:
            # NCCL's watchdog calls CUDA from another thread, which only this mode allows.
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                values = super().__call__(inputs)
        except RuntimeError as error:
            say(f"The step cannot be recorded as a CUDA graph, so it runs one kernel at a time: {error}")
            self._failed = True
            return
        self._recording = graph, inputs, values, [parameter.grad for parameter in self._parameters]
