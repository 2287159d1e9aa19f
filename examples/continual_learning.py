"""Learns ten classes as five tasks of two, with and without rehearsal, and from all at once.

    python examples/continual_learning.py data/train data/test

Both are class folders or archives of them, such as CIFAR-10's. A task's samples come as a stream,
and never again once the next task has begun. The model is tested on all classes at the end.
"""

import argparse
import math
import random
import statistics
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

import headrace as hr

NORMALIZE = hr.Normalize((0.49, 0.48, 0.45), (0.25, 0.24, 0.26))
AUGMENT = [hr.RandomCrop(32, padding=3), hr.RandomHorizontalFlip(), NORMALIZE]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", help="a path or URL")
    parser.add_argument("test", help="a path or URL")
    parser.add_argument("--tasks", type=int, default=5)
    parser.add_argument("--passes", type=int, default=5, help="over each task, before the next")
    parser.add_argument("--buffer", type=float, default=0.2, help="as a share of the samples")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--per-batch", type=int, default=32, help="rehearsed samples")
    parser.add_argument("--seeds", type=int, default=3)
    return parser.parse_args()


def make_model(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, classes))


def instrument(samples: list[dict[str, Any]], passes: int, seed: int) -> Iterator[dict[str, Any]]:
    """Stands in for whatever produces samples."""
    chance = random.Random(seed)
    for _ in range(passes):
        yield from chance.sample(samples, len(samples))


def train(
    model: nn.Module,
    tasks: list[list[dict[str, Any]]],
    rehearsal: hr.Rehearsal | None,
    arguments: argparse.Namespace,
    seed: int,
) -> None:
    fields = {"image": hr.Image(transforms=AUGMENT), "label": hr.Int("cls")}
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    for number, samples in enumerate(tasks):
        steps = arguments.passes * len(samples) / arguments.batch_size
        with hr.Loader(
            hr.Stream(instrument(samples, arguments.passes, seed)),
            arguments.batch_size,
            fields=fields,
            rehearsal=rehearsal,
            seed=seed * len(tasks) + number,
            output="torch",
        ) as loader:
            for step, batch in enumerate(loader):
                for group in optimizer.param_groups:
                    group["lr"] = 0.001 * (1 + math.cos(math.pi * step / steps))
                loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()


@torch.no_grad()
def accuracy(model: nn.Module, dataset: hr.Dataset) -> float:
    model.eval()
    fields = {"image": hr.Image(transforms=[hr.CenterCrop(32), NORMALIZE]), "label": hr.Int("cls")}
    with hr.Loader(dataset, 250, fields=fields, output="torch") as loader:
        right = sum(int((model(b["image"]).argmax(1) == b["label"]).sum()) for b in loader)
    return right / len(dataset)


def main() -> None:
    arguments = parse_arguments()
    training, tests = (hr.Dataset(s, labels="folder") for s in (arguments.train, arguments.test))
    classes = len(training.classes)
    samples = [training[number] for number in range(len(training))]
    tasks = [
        [sample for sample in samples if sample["cls"] * arguments.tasks // classes == task]
        for task in range(arguments.tasks)
    ]
    capacity = round(arguments.buffer * len(samples))
    ways = {
        "no rehearsal": (tasks, 0),
        f"a {arguments.buffer:.0%} buffer": (tasks, capacity),
        "everything at once": ([samples], 0),
    }
    means = []
    for name, (sequence, size) in ways.items():
        results = []
        for seed in range(arguments.seeds):
            torch.manual_seed(seed)
            model = make_model(classes)
            rehearsal = hr.Rehearsal(size, arguments.per_batch, seed=seed) if size else None
            train(model, sequence, rehearsal, arguments, seed)
            results.append(accuracy(model, tests))
        means.append(statistics.mean(results))
        print(f"{name}: {means[-1]:.1%} ({', '.join(f'{r:.1%}' for r in results)})", flush=True)
    print(f"rehearsal closes {(means[1] - means[0]) / (means[2] - means[0]):.0%} of the gap")


if __name__ == "__main__":
    main()
