"""Finds a loader's data-parallel coordinates."""

import os
import sys
from typing import Any, NamedTuple

from headrace import _core
from headrace._checks import whole_number
from headrace._errors import UsageError

NO_LAUNCHER = "the default"


class Ranks(NamedTuple):
    rank: int
    world_size: int
    origin: str
    on_this_host: int = 1  # a guess, for where the launcher does not say


def is_on_one_host() -> bool:
    return os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1")


def _guess_on_this_host(world_size: int) -> int:
    """Lightning and torch.multiprocessing start their ranks without saying how many."""
    if is_on_one_host():
        return world_size
    return min(world_size, int(sys.modules["torch"].cuda.device_count()) or 1)


def _from_torch(group: Any) -> Ranks | None:
    # Only a program that has imported it can have a process group.
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        if group is not None:
            raise UsageError("group= needs an initialised torch.distributed")
        return None
    rank = distributed.get_rank(group)
    if rank < 0:
        raise UsageError("this process is not a member of group=")
    origin = "torch.distributed" if group is None else "group="
    return Ranks(
        rank,
        distributed.get_world_size(group),
        origin,
        _guess_on_this_host(distributed.get_world_size()),
    )


def _from_ray_train() -> Ranks | None:
    if (train := sys.modules.get("ray.train")) is None:
        return None
    try:
        context = train.get_context()
        rank, size = context.get_world_rank(), context.get_world_size()
        on_this_host = context.get_local_world_size()
    except (RuntimeError, DeprecationWarning):  # it is no trainer's worker; Tune raises the latter
        return None
    return None if rank is None else Ranks(rank, size, "Ray Train", on_this_host)


def find_ranks(group: Any) -> Ranks:
    """From `group`, torch.distributed, Ray Train, or the launcher's environment."""
    return _from_torch(group) or _from_ray_train() or Ranks(*_core.ranks_from_environment())


def given_ranks(rank: int | None, world_size: int | None, group: Any) -> Ranks | None:
    if rank is None and world_size is None:
        return None
    if group is not None:
        raise UsageError("give rank and world_size, or group, not both")
    if world_size is None or (rank is None and world_size != 1):
        raise UsageError("give rank and world_size together")
    size = whole_number("world_size", world_size, 1)
    return Ranks(whole_number("rank", rank or 0), size, "the arguments")
