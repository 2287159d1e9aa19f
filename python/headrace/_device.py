"""Copies torch batches to an accelerator ahead of their turn."""

from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch

from headrace._errors import UsageError
from headrace._output import Batch, map_leaves

# The name of the type, each channel's scale and offset, and whether the channels come first.
Scaling = tuple[str, list[float], list[float], bool]


class Begun(NamedTuple):
    batch: Batch
    copied: Any  # a CUDA event, or None


def scaled(pictures: torch.Tensor, scaling: Scaling) -> torch.Tensor:
    """What ToDtype and Normalize make of these bytes, by the same arithmetic as in the core."""
    type_name, scale, offset, channels_first = scaling
    factors = torch.tensor([scale, offset], dtype=torch.float32)
    factors = factors.to(pictures.device, non_blocking=True)
    factors = factors[:, :, None, None] if channels_first else factors
    return (pictures * factors[0]).add_(factors[1]).to(getattr(torch, type_name))


class Transfer:
    """On CUDA, a batch is pinned, copied and scaled on a stream of its own."""

    def __init__(self, device: Any) -> None:
        try:
            self._device = torch.device(device)
        except (RuntimeError, TypeError) as error:
            raise UsageError(f"device={device!r} is no device: {error}") from None
        if self._device.type == "cuda" and torch.cuda.device_count() <= (self._device.index or 0):
            raise UsageError(
                f"device={device!r}, but PyTorch sees {torch.cuda.device_count()} GPUs"
            )
        self._stream: Any = None
        self.scalings: dict[str, Scaling] = {}

    def settle(self) -> None:
        """On the consumer's thread, whose current GPU is the one that "cuda" means."""
        if self._device.type == "cuda":
            self._stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
            self._device = self._stream.device

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        # Pinning copies the loader's buffer at once, and torch keeps the pinned one until the
        # stream is done with it.
        is_pinnable = self._stream is not None and tensor.is_cpu
        source = tensor.pin_memory() if is_pinnable else tensor
        return source.to(self._device, non_blocking=self._stream is not None)

    def begin(self, batch: Batch) -> Begun:
        if self._stream is not None:
            torch.cuda.set_device(self._device)  # else this thread would open a context on GPU 0
        with nullcontext() if self._stream is None else torch.cuda.stream(self._stream):
            batch = map_leaves(self._copy, torch.Tensor, batch)
            for name, scaling in self.scalings.items():
                batch[name] = map_leaves(
                    partial(scaled, scaling=scaling), torch.Tensor, batch[name]
                )
            return Begun(batch, None if self._stream is None else self._stream.record_event())

    def end(self, begun: Begun) -> Batch:
        if begun.copied is not None:
            current = torch.cuda.current_stream(self._device)
            current.wait_event(begun.copied)
            # Else the side stream could reuse the memory while the step still reads it.
            map_leaves(lambda tensor: tensor.record_stream(current), torch.Tensor, begun.batch)
        return begun.batch
