"""The gradient of a batch. On a GPU the whole pass is recorded once as a CUDA graph, and replayed with one launch."""

from collections.abc import Callable
from dataclasses import dataclass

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
        self._run = run
        self._parameters = parameters

    def __call__(self, batch: Batch) -> Batch:
        self._clear()
        return {name: values.detach() for name, values in self._run(batch).items()}

    def _clear(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def forget(self) -> None:
        """Free what is kept between steps. Call it when the network may have replaced a tensor that the pass reads."""
        self._clear()


@dataclass(frozen=True)
class _Recording:
    """A replay reads and writes the same memory each time."""

    graph: torch.cuda.CUDAGraph
    inputs: Batch
    values: Batch
    gradients: list[Tensor | None]


class RecordedGradients(Gradients):
    """The pass must not wait for the device or copy to it, and must do the same work for batches of one size."""

    def __init__(self, run: Pass, parameters: list[nn.Parameter]) -> None:
        super().__init__(run, parameters)
        self._stream = torch.cuda.Stream()
        self._size = 0
        self._steps = 0
        self._failed = False
        self._recording: _Recording | None = None

    def __call__(self, batch: Batch) -> Batch:
        size = len(next(iter(batch.values())))
        if size != self._size:
            self.forget()
            self._size = size
        self._steps += 1
        if self._steps <= WARM_UP_STEPS and not self._failed:
            return self._warm_up(batch)
        if self._recording is None and not self._failed:
            self._record(batch)
        if self._recording is None:
            return super().__call__(batch)
        for name, each in batch.items():
            self._recording.inputs[name].copy_(each)
        self._recording.graph.replay()
        for parameter, gradient in zip(self._parameters, self._recording.gradients, strict=True):
            parameter.grad = gradient
        return self._recording.values

    def forget(self) -> None:
        """The graph goes now. If the garbage collector freed it during a later capture, that capture would fail."""
        super().forget()
        self._recording = None
        self._steps = 0

    def _warm_up(self, batch: Batch) -> Batch:
        """Libraries set themselves up, on the stream that will be recorded."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            values = super().__call__(batch)
        torch.cuda.synchronize()
        return values

    def _record(self, batch: Batch) -> None:
        graph = torch.cuda.CUDAGraph()
        inputs = {name: each.clone() for name, each in batch.items()}
        try:
            with (
                # When a capture fails, `torch.cuda.graph` raises before it has left its stream. This leaves it.
                torch.cuda.stream(self._stream),
                # NCCL's watchdog calls CUDA from another thread, which only this mode allows.
                torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                values = super().__call__(inputs)
        except RuntimeError as error:
            cause = error.__context__ or error  # Ending a broken capture raises too, and says only that it is broken.
            say(f"The step cannot be recorded as a CUDA graph, so it runs one kernel at a time: {cause}")
            self._failed = True
            return
        self._recording = _Recording(graph, inputs, values, [parameter.grad for parameter in self._parameters])
