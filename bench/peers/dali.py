"""DALI on the CPU: the decoder that decodes only the crop, and a thread for each core."""

from typing import Any

from nvidia.dali import Pipeline, fn, types

from job import CORES, SIDE, Batches, Job


def _outputs(folder: str) -> tuple[Any, Any]:
    files, labels = fn.readers.file(file_root=folder, shuffle_after_epoch=True)
    crops = fn.decoders.image_random_crop(
        files, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3], adjust_orientation=False
    )
    # A region that ends before it starts mirrors the picture, which spares a pass over it.
    flips = fn.cast(fn.random.coin_flip(), dtype=types.FLOAT)
    resized = fn.resize(
        crops,
        size=[SIDE, SIDE],
        interp_type=types.INTERP_LINEAR,
        antialias=True,
        roi_start=fn.stack(0.0, flips),
        roi_end=fn.stack(1.0, 1 - flips),
        roi_relative=True,
    )
    return resized, labels


def pictures(job: Job) -> Batches:
    pipeline = Pipeline(batch_size=job.batch, num_threads=CORES, device_id=None)
    with pipeline:
        pipeline.set_outputs(*_outputs(job.source))
    pipeline.build()
    while True:
        contents, labels = pipeline.run()
        yield contents.as_tensor(), labels.as_array()
