"""Datasets: numbered samples, read where they lie."""

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex

from headrace import _core, _foreign
from headrace._bridged import Servers
from headrace._checks import option_texts
from headrace._errors import ChangedError, SampleIndexError, UsageError
from headrace._log import log_warnings

Location = str | os.PathLike[str]


def location(name: str, value: Any) -> str:
    """As an absolute path or a URL, so that it means the same in another process."""
    if not isinstance(value, str | bytes | os.PathLike):
        raise UsageError(f"{name} must be a path or URL, not {type(value).__name__}")
    return _core.absolute(os.fsdecode(value))


def locations(source: Location | Sequence[Location]) -> list[str]:
    sources = source if isinstance(source, list | tuple) else [source]
    return [location("source", one) for one in sources]


def storage_values(options: Mapping[str, Any] | None) -> dict[str, Any]:
    if options is not None and not isinstance(options, Mapping):
        raise UsageError(f"storage_options must be a dict, not {type(options).__name__}")
    return dict(options or {})


class Opening(NamedTuple):
    """All that opens the same dataset again."""

    sources: list[str]
    storage_options: dict[str, Any]
    format: str = ""
    labels: str = ""
    index_location: str = ""
    root: str = ""
    tokens: tuple[int, int, str] | None = None


class Dataset:
    """Samples in shards, archives, folders, manifests, arrays or tables, on any mix of stores.

    `source` is a path or URL, or a list of them: files, folders, brace ranges or globs. `format`
    overrides recognition by content. `labels="folder"` makes the field "cls" from the folders
    inside an archive. `root` says where a manifest's paths start, and `index` where the index is,
    when not in their usual places. `storage_options` holds tokens, certificates and deadlines.
    """

    def __init__(
        self,
        source: Location | Sequence[Location],
        *,
        format: str | None = None,
        labels: str | None = None,
        root: Location | None = None,
        index: Location | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._open(
            Opening(
                locations(source),
                storage_values(storage_options),
                "" if format is None else str(format),
                "" if labels is None else str(labels),
                "" if index is None else location("index", index),
                "" if root is None else location("root", root),
            )
        )
        log_warnings(self._native.warnings)

    def _open(self, opening: Opening) -> None:
        self._opening = opening
        self._servers: list[Servers] = []
        places = filter(None, [*opening.sources, opening.index_location, opening.root])
        if any(map(_core.is_foreign, places)):
            self._servers.append(_foreign.start_servers(opening.storage_options))
        self._native = _core.Dataset(
            opening.sources,
            opening.format,
            opening.labels,
            opening.index_location,
            opening.root,
            opening.tokens,
            option_texts(opening.storage_options),
            self._servers[0].bridge if self._servers else None,
            self._start_pyarrow,
        )

    def _start_pyarrow(self) -> _core.Bridge:
        try:
            from headrace._parquet import start_servers
        except ImportError as error:
            raise UsageError(f"Parquet needs pyarrow (pip install pyarrow): {error}") from error
        self._servers.append(start_servers())
        return self._servers[-1].bridge

    @property
    def fields(self) -> list[str]:
        """The names of the raw fields, sorted."""
        return self._native.fields

    @property
    def classes(self) -> list[str]:
        """The names that the labels count in, where the dataset has such."""
        return self._native.classes

    def __len__(self) -> int:
        return self._native.size

    def __getitem__(self, number: SupportsIndex) -> dict[str, Any]:
        """A sample's raw fields, and its key under "__key__"."""
        try:
            position = operator.index(number)
        except TypeError:
            raise UsageError(f"samples are found by their number, not by {number!r}") from None
        if not -len(self) <= position < len(self):
            raise SampleIndexError(f"there is no sample {position} among {len(self)}")
        return self._native.read(position % len(self))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self._native.read(number) for number in range(len(self)))

    def __repr__(self) -> str:
        return f"<headrace.{type(self).__name__} of {len(self)} samples with fields {self.fields}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"opening": tuple(self._opening), "fingerprint": self._native.fingerprint}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._open(Opening(*state["opening"]))
        if self._native.fingerprint != state["fingerprint"]:
            raise ChangedError("the dataset's samples have changed since it was pickled")
