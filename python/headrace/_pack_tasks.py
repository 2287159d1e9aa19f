"""Packs a stored dataset in tasks: any process reads and prepares, and this one writes."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from headrace import _core
from headrace._dataset import Dataset
from headrace._errors import DataError, MapError, with_traceback
from headrace._executors import run_tasks, stretches
from headrace._storable import storable

Sample = Mapping[str, Any]
SampleMap = Callable[[dict[str, Any]], Sample | None]


def mapped(function: SampleMap, sample: Any, number: int) -> Sample | None:
    """With the key that it had, unless it is given another."""
    key = sample.get("__key__") if isinstance(sample, Mapping) else None
    try:
        result = function(sample)
    except Exception as error:
        raise MapError(f"map failed on sample {number}: {with_traceback(error)}") from error
    return {"__key__": key, **result} if isinstance(result, Mapping) else result


@dataclass
class PackTasks:
    dataset: Dataset
    options: dict[str, Any]
    map: SampleMap | None

    def keys(self, numbers: list[int]) -> list[str]:
        return _core.read_keys(self.dataset._native, _core.PackOptions(**self.options), numbers)

    def prepare(self, numbers: list[int]) -> bytes:
        options = _core.PackOptions(**self.options)
        if self.map is None:
            return _core.prepare_stored(self.dataset._native, options, numbers)
        return _core.prepare_mapped(options, [self._item(self.map, n) for n in numbers], numbers)

    def _item(self, function: SampleMap, number: int) -> dict[str, Any] | str | None:
        try:
            sample = self.dataset._native.read_stored(number)
        except DataError as error:
            if not self.options["skips_damaged"]:
                raise
            return str(error)
        result = mapped(function, sample, number)
        return None if result is None else storable(result, number)

    def run(self, executor: str, slots: list[int] | None) -> dict[str, Any]:
        native = self.dataset._native
        pack = _core.DatasetPack(native, _core.PackOptions(**self.options), slots, bool(self.map))

        def results(task: Callable[[list[int]], Any], begin: int) -> Any:
            parts = stretches(begin, pack.size(), native.mean_sample_bytes)
            return closing(run_tasks(executor, task, (pack.numbers(*part) for part in parts)))

        try:
            if self.options["sort"]:
                with results(self.keys, 0) as found:
                    pack.sort_by([key for keys in found for key in keys])
            with results(self.prepare, pack.position()) as prepared:
                for outcomes in prepared:
                    pack.add(outcomes)
            return pack.finish()
        finally:
            pack.close()
