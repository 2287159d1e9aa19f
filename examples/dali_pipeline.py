"""Headrace reads and shuffles, and DALI decodes: on the GPU, or with --cpu without one.

python examples/dali_pipeline.py hr://storage:7340/train
"""

import argparse
import time
from typing import Any

from nvidia.dali import Pipeline, fn
from nvidia.dali.plugin.pytorch import DALIGenericIterator

import headrace as hr
from headrace.dali import external_source


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a path or URL")
    parser.add_argument("--picture", default="jpg", help="the field that holds it")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--cpu", action="store_true")
    arguments = parser.parse_args()

    fields = {"encoded": hr.Bytes(arguments.picture), "label": hr.Int("cls")}
    loader = hr.Loader(
        hr.Dataset(arguments.source), arguments.batch_size, fields=fields, shuffle=True
    )
    pipeline: Any = Pipeline(
        loader.batch_size, num_threads=4, device_id=None if arguments.cpu else 0
    )
    with pipeline:
        encoded, labels = external_source(loader)
        images = fn.decoders.image_random_crop(encoded, device="cpu" if arguments.cpu else "mixed")
        images = fn.crop_mirror_normalize(
            fn.resize(images, size=[224, 224]),
            mirror=fn.random.coin_flip(),
            mean=[124, 116, 104],
            std=[58, 57, 57],
        )
        pipeline.set_outputs(images, labels)

    batches = DALIGenericIterator(pipeline, ["image", "label"], auto_reset=True)
    for epoch in range(arguments.epochs):
        started = time.perf_counter()
        count = sum(len(batch["image"]) for (batch,) in batches)
        print(f"epoch {epoch}: {count} pictures in {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    main()
