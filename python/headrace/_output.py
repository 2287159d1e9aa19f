"""Hands batches to a framework without copying them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._checks import one_of
from headrace._errors import UsageError

Batch = dict[str, Any]


def _to_torch() -> Callable[[Batch], Batch]:
    try:
        import torch
    except ImportError as error:
        raise UsageError(f'output="torch" needs PyTorch: {error}') from error

    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return [convert(item) for item in value]
        if isinstance(value, dict):
            return {name: convert(item) for name, item in value.items()}
        return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    return convert


def converter_for(output: str) -> Callable[[Batch], Batch]:
    if one_of("output", output, ("numpy", "torch")) == "torch":
        return _to_torch()
    return lambda batch: batch
