"""The picture's work as torchvision's guide advises: its own decoder, uint8, v2 transforms."""

import warnings

import torch
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

from job import SIDE

warnings.filterwarnings("ignore", "The given buffer is not writable")

augment = v2.Compose([v2.RandomResizedCrop(SIDE, antialias=True), v2.RandomHorizontalFlip()])


def picture(content: bytes) -> torch.Tensor:
    encoded = torch.frombuffer(content, dtype=torch.uint8)
    result: torch.Tensor = augment(decode_image(encoded, mode=ImageReadMode.RGB))
    return result
