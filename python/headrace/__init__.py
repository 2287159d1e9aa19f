"""Headrace feeds training jobs from storage that is far away, slow or shared."""

from headrace import _core
from headrace._dataset import Dataset
from headrace._errors import (
    AccessError,
    ChangedError,
    DataError,
    Error,
    NetworkError,
    NotFoundError,
    SampleIndexError,
    UsageError,
)
from headrace._fields import (
    Array,
    Audio,
    AudioRate,
    Bytes,
    Field,
    Float,
    Image,
    Index,
    Int,
    Json,
    Key,
    Text,
    Valid,
)
from headrace._loader import Loader
from headrace._pack import pack, verify
from headrace._shuffle import BlockShuffle
from headrace._tokens import Tokens
from headrace._transforms import (
    CenterCrop,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    Transform,
)

__version__: str = _core.version

__all__ = [
    "AccessError",
    "Array",
    "Audio",
    "AudioRate",
    "BlockShuffle",
    "Bytes",
    "CenterCrop",
    "ChangedError",
    "DataError",
    "Dataset",
    "Error",
    "Field",
    "Float",
    "Image",
    "Index",
    "Int",
    "Json",
    "Key",
    "Loader",
    "NetworkError",
    "Normalize",
    "NotFoundError",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "Resize",
    "SampleIndexError",
    "Text",
    "Tokens",
    "Transform",
    "UsageError",
    "Valid",
    "pack",
    "verify",
]
