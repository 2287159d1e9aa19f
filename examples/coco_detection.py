"""Trains a small detector on COCO annotations, with boxes that follow the augmentation.

python examples/coco_detection.py coco/annotations/instances_train2017.json
"""

import argparse

import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

import headrace as hr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("annotations", help="a path or URL")
    parser.add_argument("--classes", type=int, default=91, help="one more than the highest id")
    parser.add_argument("--epochs", type=int, default=26)
    parser.add_argument("--batch-size", type=int, default=24)
    arguments = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    steps = [
        hr.RandomResizedCrop(320, scale=(0.3, 1)),
        hr.RandomHorizontalFlip(),
        hr.RandomApply([hr.ColorJitter(0.125, 0.5, 0.5, 0.05)]),
        hr.ToDtype("float32", scale=True),
    ]
    loader = hr.Loader(
        hr.Dataset(arguments.annotations),
        arguments.batch_size,
        fields={
            "image": hr.Image("jpg", steps),
            # A box that the crop has cut away is dropped, and its label with it.
            "boxes": hr.Boxes("bbox", format="XYWH", to="XYXY", min_size=1, labels="labels"),
            "labels": hr.Array("category_id", dtype="int64"),
        },
        shuffle=True,
        last_batch="drop",
        output="torch",
        device=device,
    )
    model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=arguments.classes)
    optimizer = torch.optim.AdamW(model.to(device).parameters(), 1e-3)
    for epoch in range(arguments.epochs):
        total = torch.zeros((), device=device)
        for batch in loader:
            pairs = zip(batch["boxes"], batch["labels"], strict=True)
            targets = [{"boxes": boxes, "labels": labels} for boxes, labels in pairs]
            loss = torch.stack(list(model(list(batch["image"]), targets).values())).sum()
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            total += loss.detach()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
