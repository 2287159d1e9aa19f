"""What a batch holds: each field makes one entry from a sample's raw fields."""

import io
import json
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace import _core
from headrace._checks import dtype_name, flag, items, one_of, whole_number
from headrace._described import Described
from headrace._errors import UsageError
from headrace._transforms import Transform

Source = str | Sequence[str]

_NO_DEFAULT: Any = object()


def _sources(source: Source | None) -> list[str]:
    if source is None:
        return []
    names: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"a field's source is a name or a tuple of names, not {source!r}")
    return names


def _default(value: Any) -> tuple[bytes | int | float | None, ...]:
    if value is _NO_DEFAULT:
        return ()
    if value is None or isinstance(value, bytes):
        return (value,)
    if isinstance(value, str):
        return (value.encode(),)
    if isinstance(value, numbers.Real):
        return (int(value) if isinstance(value, numbers.Integral) else float(value),)
    raise UsageError(f"a default is bytes, text, a number or None, not {value!r}")


class Field(Described):
    """An entry of `Loader(fields=...)`."""

    _native: _core.Field


class _Stored(Field):
    """Made from `source`, or the first of several that a sample has, else from `default`."""

    _type: _core.FieldType

    def __init__(self, source: Source, *, default: Any = _NO_DEFAULT) -> None:
        self._native = _core.Field(self._type, _sources(source), _default(default))


class Bytes(_Stored):
    """A field as it is stored: a list of `bytes`."""

    _type = _core.FieldType.Bytes


class Text(_Stored):
    """A UTF-8 field: a list of `str`."""

    _type = _core.FieldType.Text


class Int(_Stored):
    """A whole number, stored as one or written out: an int64 array."""

    _type = _core.FieldType.Int


class Float(_Stored):
    """A number, stored as one or written out: a float32 array."""

    _type = _core.FieldType.Float


class Json(_Stored):
    """A JSON field, parsed: a list of Python values."""

    _type = _core.FieldType.Json

    def __init__(self, source: Source, *, default: Any = _NO_DEFAULT) -> None:
        try:
            text = default if default is _NO_DEFAULT else json.dumps(default)
        except (TypeError, ValueError) as error:
            raise UsageError(f"the default of Json must be a JSON value: {error}") from None
        super().__init__(source, default=text)


def _npy(default: Any, dtype: str | None) -> bytes:
    out = io.BytesIO()
    try:
        np.save(out, np.asarray(default, dtype), allow_pickle=False)
    except (TypeError, ValueError) as error:
        raise UsageError(f"the default of an Array must be an array or None: {error}") from None
    return out.getvalue()


class Array(Field):
    """Numbers: a `.npy` file, a row of an array, a list, or bare bytes of the type `dtype`.

    Without `source` it takes the sample's only array. `dtype` and `shape` convert it. A `.npz` file
    gives a dict of arrays, and the source "npz.name" one of them.
    """

    def __init__(
        self,
        source: Source | None = None,
        *,
        dtype: Any = None,
        shape: int | Sequence[int] | None = None,
        default: Any = _NO_DEFAULT,
    ) -> None:
        name = None if dtype is None else dtype_name(dtype)
        lengths = None if shape is None else items("shape", shape, range(33))
        self._native = _core.Field(
            _core.FieldType.Array,
            _sources(source),
            _default(default if default is _NO_DEFAULT or default is None else _npy(default, name)),
            dtype=name,
            shape=None if lengths is None else [whole_number("a length", n, -1) for n in lengths],
        )


class Audio(Field):
    """A WAV or FLAC file, decoded: float32 from -1 to 1, as (channels, frames).

    Without `source` it takes the sample's only sound. With `rate`, a sound at another rate is an
    error. `frames` cuts it, or pads it with silence. `mono` takes the mean of its channels.
    """

    def __init__(
        self,
        source: Source | None = None,
        *,
        rate: int | None = None,
        frames: int | None = None,
        mono: bool = False,
        default: Any = _NO_DEFAULT,
    ) -> None:
        self._native = _core.Field(
            _core.FieldType.Audio,
            _sources(source),
            _default(default),
            rate=None if rate is None else whole_number("rate", rate, 1),
            frames=None if frames is None else whole_number("frames", frames, 1),
            mono=flag("mono", mono),
        )


class AudioRate(Field):
    """A sound's frames a second: an int64 array."""

    def __init__(self, source: Source | None = None, *, default: Any = _NO_DEFAULT) -> None:
        self._native = _core.Field(_core.FieldType.AudioRate, _sources(source), _default(default))


class Image(Field):
    """A JPEG, PNG, WebP or BMP, decoded and transformed: uint8, or float32 after `Normalize`.

    Without `source` it takes the sample's only picture. `mode` is "RGB", "L" or "RGBA", and
    `layout` "CHW" or "HWC". `exif` turns pictures upright first. `exact` turns off DCT scaling.
    `default` is the bytes of an encoded picture.
    """

    def __init__(
        self,
        source: Source | None = None,
        transforms: Sequence[Transform] = (),
        *,
        mode: str = "RGB",
        layout: str = "CHW",
        exif: bool = False,
        exact: bool = False,
        default: Any = _NO_DEFAULT,
    ) -> None:
        steps: Sequence[Any] = transforms if isinstance(transforms, list | tuple) else [transforms]
        for step in steps:
            if not isinstance(step, Transform):
                raise UsageError(
                    f"transforms must be Headrace's own, such as hr.Resize(256), not {step!r}"
                )
        self._native = _core.Field(
            _core.FieldType.Image,
            _sources(source),
            _default(default),
            [step._native for step in steps],
            _core.ColorMode[one_of("mode", mode, _core.ColorMode.__members__)],
            one_of("layout", layout, ("CHW", "HWC")) == "CHW",
            flag("exif", exif),
            flag("exact", exact),
        )


class Key(Field):
    """The sample's key: a list of `str`."""

    def __init__(self) -> None:
        self._native = _core.Field(_core.FieldType.Key, [], ())


class Index(Field):
    """The sample's number in the dataset: an int64 array."""

    def __init__(self) -> None:
        self._native = _core.Field(_core.FieldType.Index, [], ())


class Valid(Field):
    """False on padding and on replacements: a bool array."""

    def __init__(self) -> None:
        self._native = _core.Field(_core.FieldType.Valid, [], ())
