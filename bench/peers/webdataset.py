"""WebDataset as its guide has it: shuffled shards, a buffer of 1,000, batching in the workers."""

from collections.abc import Sequence
from pathlib import Path

import webdataset
from torch.utils.data import DataLoader

from job import CORES, Batches, Job
from peers.workers import Collate, collate_for, endless, settings

BUFFER = 1000


def _load(job: Job, shards: Sequence[str], collate: Collate, workers: int, buffer: int) -> Batches:
    names = shards or sorted(shard.name for shard in Path(job.source).glob("*.tar"))
    field = job.corpus.field
    dataset = (
        # Resampling never ends, so short epochs do not refill the buffer again and again.
        webdataset.WebDataset(job.locate(names), resampled=True)
        .shuffle(buffer, initial=buffer)  # full before the clock starts
        .map(lambda sample: (sample[field], int(sample["cls"])))
        .batched(job.batch, collation_fn=collate)
    )
    yield from endless(job, DataLoader(dataset, None, **settings(workers)))


def batches(
    job: Job, workers: int = CORES, shards: Sequence[str] = (), buffer: int = BUFFER
) -> Batches:
    """Over HTTP, `shards` names them, and nothing is cached."""
    return _load(job, shards, collate_for(job), workers, buffer)
