"""Trains a small Keras network on class folders, through tf.data.

python examples/keras_classifier.py data/train --test data/test
"""

import argparse
from typing import Any

import keras

import headrace as hr
from headrace.tensorflow import dataset

SIZE = 32


def pairs(source: hr.Dataset, steps: list[hr.Transform], *, shuffle: bool) -> Any:
    picture = hr.Image(transforms=[*steps, hr.Normalize(0.5, 0.25)], layout="HWC")
    fields = {"image": picture, "label": hr.Int("cls")}
    loader = hr.Loader(source, 32, fields=fields, shuffle=shuffle)
    return dataset(loader).map(lambda batch: (batch["image"], batch["label"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train", help="a path or URL")
    parser.add_argument("--test", required=True, help="a path or URL")
    parser.add_argument("--epochs", type=int, default=6)
    arguments = parser.parse_args()

    train = hr.Dataset(arguments.train)
    layers = [keras.Input((SIZE, SIZE, 3))]
    for width in (16, 32, 64):
        layers += [keras.layers.Conv2D(width, 3, activation="relu"), keras.layers.MaxPool2D()]
    layers += [keras.layers.Flatten(), keras.layers.Dense(len(train.classes), "softmax")]
    model = keras.Sequential(layers)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    augmented = [hr.Resize(SIZE), hr.RandomCrop(SIZE, padding=2), hr.RandomHorizontalFlip()]
    model.fit(
        pairs(train, augmented, shuffle=True), epochs=arguments.epochs, shuffle=False, verbose=2
    )
    tests = pairs(hr.Dataset(arguments.test), [hr.Resize((SIZE, SIZE))], shuffle=False)
    print(f"test accuracy {model.evaluate(tests, verbose=0)[1]:.1%}")


if __name__ == "__main__":
    main()
