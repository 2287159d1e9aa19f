"""./run bench: the speed and memory targets, measured on real photographs."""

import argparse
import json
import os
import platform
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import accuracy
import cpu
import distance
import formats
import memory
import stores
import tuning
from harness import ROOT, Figure, Setup

BENCHMARKS: dict[str, Callable[[Setup], Iterable[Figure]]] = {
    "cpu": cpu.run,
    "recipe": partial(cpu.run, augments=True),
    "tuning": tuning.run,
    "distance": distance.run,
    "accuracy": accuracy.run,
    "memory": memory.run,
    "s3": stores.run_s3,
    "blocks": stores.run_blocks,
    "index": formats.run_index,
    "pack": formats.run_pack,
    "growth": formats.run_growth,
    "open": formats.run_open,
}


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{len(os.sched_getaffinity(0))} cores of {(names or [platform.machine()])[0]}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument(
        "--photos",
        type=Path,
        default=os.environ.get("HEADRACE_PHOTOS", ROOT.parent / "shared/data/photos"),
        help="a folder of JPEGs, such as some hundreds from ImageNet (or set HEADRACE_PHOTOS)",
    )
    parser.add_argument("--samples", type=int, default=8000, help="repeat them to this many")
    parser.add_argument("--rounds", type=int, default=7, help="of each interleaved comparison")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    photos = sorted(p for p in arguments.photos.glob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        parser.error(f"{arguments.photos} holds no JPEG; name a folder that does with --photos")

    setup = Setup(photos, arguments.samples, arguments.rounds)
    print(f"{machine()}; {len(photos)} photographs repeated to {setup.samples} samples")
    figures = []
    for name in arguments.names or BENCHMARKS:
        print(f"\n{name}")
        for figure in BENCHMARKS[name](setup):
            print(f"  {figure}", flush=True)
            figures.append(figure)
    if arguments.json:
        report = {"machine": machine(), "figures": [asdict(figure) for figure in figures]}
        arguments.json.write_text(json.dumps(report, indent=2))
    return 0 if all(figure.is_met() for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
