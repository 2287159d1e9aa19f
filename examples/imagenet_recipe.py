"""Trains a torchvision model with the DeiT recipe's augmentation, alone or under torchrun.

    python examples/imagenet_recipe.py 's3://bucket/train-{0000..1023}.tar' --val s3://bucket/val

The samples are pictures with a class number in the field "cls", or lie in class folders.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn
from torchvision import models

import headrace as hr

NORMALIZE = hr.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
REPEATS = 3


def training_loader(arguments: argparse.Namespace, device: torch.device) -> hr.Loader:
    steps = [
        hr.RandomResizedCrop(arguments.size, interpolation="bicubic"),
        hr.RandomHorizontalFlip(),
        hr.RandAugment(2, 9, None, "bicubic", (124, 116, 104), magnitude_std=0.5, increasing=True),
        NORMALIZE,
        hr.RandomErasing(0.25, value="random"),
    ]
    mixings = [
        hr.MixUp(0.8, num_classes=arguments.classes, label_smoothing=0.1),
        hr.CutMix(1.0, num_classes=arguments.classes, label_smoothing=0.1),
    ]
    dataset = hr.Dataset(arguments.train)
    return hr.Loader(
        # A third of the samples three times over keeps an epoch at its usual length.
        hr.mix([dataset], [1], length=len(dataset) // REPEATS),
        arguments.batch_size,
        fields={"image": hr.Image(transforms=steps), "label": hr.Int("cls")},
        shuffle=True,
        repeats=REPEATS,
        last_batch="drop",
        batch_transforms=[hr.RandomChoice(mixings)],
        output="torch",
        device=device,
    )


def validation_loader(arguments: argparse.Namespace, device: torch.device) -> hr.Loader:
    steps = [
        hr.Resize(arguments.size * 8 // 7, "bicubic"),
        hr.CenterCrop(arguments.size),
        NORMALIZE,
    ]
    fields = {"image": hr.Image(transforms=steps), "label": hr.Int("cls"), "valid": hr.Valid()}
    return hr.Loader(
        hr.Dataset(arguments.val),
        arguments.batch_size,
        fields=fields,
        last_batch="pad",
        output="torch",
        device=device,
    )


@torch.no_grad()
def accuracy(model: nn.Module, loader: hr.Loader, device: torch.device) -> float:
    right = torch.zeros((), device=device)
    for batch in loader:
        right += ((model(batch["image"]).argmax(1) == batch["label"]) & batch["valid"]).sum()
    if dist.is_initialized():
        dist.all_reduce(right)
    return float(right) / len(loader.dataset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", help="a path or URL")
    parser.add_argument("--val", required=True, help="a path or URL")
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--batch-size", type=int, default=128, help="for each rank")
    arguments = parser.parse_args()

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    model = models.get_model(arguments.model, num_classes=arguments.classes).to(device)
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        model = nn.parallel.DistributedDataParallel(model)
    loader, validation = training_loader(arguments, device), validation_loader(arguments, device)
    report = print if loader.rank == 0 else lambda *_: None
    report(loader.explain())

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, arguments.epochs * len(loader))
    for epoch in range(arguments.epochs):
        model.train()
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
        score = accuracy(model.eval(), validation, device)
        report(f"epoch {epoch}: accuracy {score:.1%}, bottleneck: {loader.stats()['bottleneck']}")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
