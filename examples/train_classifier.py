"""Trains a small residual network on class folders or shards, alone or under torchrun.

    python examples/train_classifier.py data/train --test data/test --checkpoint run.pt
    torchrun --nproc-per-node 2 examples/train_classifier.py hr://storage:7340/train

Start it again with the same --checkpoint, on any number of ranks, and it goes on where that was
saved, in the middle of an epoch if need be.
"""

import argparse
import math
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import headrace as hr


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", help="a path or URL")
    parser.add_argument("--test", help="a path or URL; evaluated after each epoch")
    parser.add_argument("--label", default="cls", help="the field that holds the class")
    parser.add_argument("--classes", type=int, help="needed where there are no class folders")
    parser.add_argument("--size", type=int, default=32, help="of the pictures that the model sees")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--batch-size", type=int, default=32, help="for each rank")
    parser.add_argument("--learning-rate", type=float, default=0.004)
    parser.add_argument("--checkpoint", type=Path, help="a file that every rank can read")
    parser.add_argument("--checkpoint-every", type=int, default=50, metavar="STEPS")
    parser.add_argument("--trace", type=Path, help="a folder for lists of the samples trained on")
    return parser.parse_args()


def convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(convolution(width, width), convolution(width, width))

    def forward(self, x: torch.Tensor) -> Any:
        return x + self.body(x)


def make_model(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [convolution(inputs, outputs), nn.MaxPool2d(2)]
    return nn.Sequential(
        *layers, Residual(64), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes)
    )


def make_loader(source: str, arguments: argparse.Namespace, *, training: bool) -> hr.Loader:
    size = arguments.size
    steps: list[hr.Transform] = [hr.Resize(size), hr.CenterCrop(size)]
    if training:
        steps = [hr.RandomResizedCrop(size, scale=(0.6, 1.0)), hr.RandomHorizontalFlip()]
    steps.append(hr.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    return hr.Loader(
        hr.Dataset(source),
        arguments.batch_size,
        shuffle=training,
        # Padding gives every rank a full last step at any world size; Valid keeps it out.
        last_batch="pad",
        output="torch",
        fields={
            "image": hr.Image(transforms=steps),
            "label": hr.Int(arguments.label),
            "valid": hr.Valid(),
            "index": hr.Index(),
        },
    )


@torch.no_grad()
def accuracy(model: nn.Module, loader: hr.Loader, device: torch.device) -> float:
    model.eval()
    counts = torch.zeros(2, device=device)
    for batch in loader:
        is_right = model(batch["image"].to(device)).argmax(1).cpu() == batch["label"]
        counts += torch.tensor([is_right[batch["valid"]].sum(), batch["valid"].sum()]).to(device)
    if dist.is_initialized():
        dist.all_reduce(counts)
    model.train()
    return float(counts[0] / counts[1])


def save(path: Path, parts: dict[str, Any]) -> None:
    """Whole or not at all, wherever the job is killed."""
    unfinished = path.with_name(path.name + ".unfinished")
    with unfinished.open("wb") as file:
        torch.save({name: part.state_dict() for name, part in parts.items()}, file)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


def trace(folder: Path, rank: int, state: dict[str, Any], batch: dict[str, Any]) -> None:
    """A line for each step: its epoch, its position in the epoch, and its samples."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"rank-{rank}.txt").open("a") as file:
        numbers = [state["epoch"], state["position"], *batch["index"][batch["valid"]].tolist()]
        file.write(" ".join(map(str, numbers)) + "\n")


def main() -> None:
    arguments = parse_arguments()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")

    loader = make_loader(arguments.train, arguments, training=True)
    if loader.world_size > 1 and not dist.is_initialized():
        raise SystemExit(
            "start several ranks with torchrun, or each would train a model of its own"
        )
    tests = make_loader(arguments.test, arguments, training=False) if arguments.test else None
    classes = arguments.classes or len(loader.dataset.classes)
    if not classes:
        raise SystemExit("the dataset has no class folders, so give --classes")
    report = print if loader.rank == 0 else lambda *_, **__: None

    torch.manual_seed(0)
    model = make_model(classes).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), arguments.learning_rate, weight_decay=0.05)
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "loader": loader}
    if arguments.checkpoint and arguments.checkpoint.exists():
        saved = torch.load(arguments.checkpoint, map_location=device)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        report(f"resuming in epoch {loader.epoch}, at step {loader.step} of {len(loader)}")
    trained = DistributedDataParallel(model) if dist.is_initialized() else model

    for epoch in range(loader.epoch, arguments.epochs):
        before = loader.state_dict()
        for batch in loader:
            # By samples, not by steps, so that the schedule survives a change of world size.
            progress = (epoch + before["position"] / len(loader.dataset)) / arguments.epochs
            for group in optimizer.param_groups:
                group["lr"] = arguments.learning_rate * (1 + math.cos(math.pi * progress)) / 2
            scores = trained(batch["image"].to(device))
            losses = nn.functional.cross_entropy(
                scores, batch["label"].to(device), reduction="none"
            )
            loss = (losses * batch["valid"].to(device)).mean()
            optimizer.zero_grad()
            if arguments.trace:
                trace(arguments.trace, loader.rank, before, batch)
            torch.autograd.backward(loss)
            optimizer.step()

            before = loader.state_dict()
            is_due = loader.step % arguments.checkpoint_every == 0  # an epoch's end is step 0
            if arguments.checkpoint and is_due and loader.rank == 0:
                save(arguments.checkpoint, parts)
        result = f", test accuracy {accuracy(model, tests, device):.1%}" if tests else ""
        waited = loader.stats()["wait_seconds"]
        report(f"epoch {epoch}: {waited:.2f} s waited for data so far{result}", flush=True)

    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
