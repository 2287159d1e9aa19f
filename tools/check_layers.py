"""Checks that each folder of src/ includes only itself and folders of the rows below it."""

import re
import sys
from pathlib import Path

# From the top down, as in docs/architecture.md.
ROWS = [
    ["api", "bindings", "cli"],
    ["loader", "node", "mount", "jobs"],
    ["stream"],
    ["plan", "decode", "dataset", "energy"],
    ["cache", "writeback"],
    ["cluster"],
    ["store"],
    ["net"],
    ["base"],
]
DEPTH = {folder: depth for depth, row in enumerate(ROWS) for folder in row}
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)', re.MULTILINE)
PYTHON_HEADERS = ("Python.h", "nanobind/", "torch/")


def is_allowed(folder: str, header: str, is_quoted: bool) -> bool:
    if header.startswith(PYTHON_HEADERS):
        return folder == "bindings" and not header.startswith("torch/")
    target = header.split("/")[0]
    if target == "headrace":  # the public headers need no layer
        return True
    if target not in DEPTH:
        return not is_quoted
    return ".." not in header and (target == folder or DEPTH[target] > DEPTH[folder])


def violations(source: Path) -> list[str]:
    found = []
    for path in sorted(source.rglob("*")):
        if path.suffix not in (".h", ".cpp"):
            continue
        name = path.relative_to(source)
        folder = name.parts[0]
        if folder not in DEPTH:
            found.append(f"{name}: {folder} is no layer")
            continue
        found += [
            f"{name}: {folder}/ may not include {header}"
            for mark, header in INCLUDE.findall(path.read_text())
            if not is_allowed(folder, header, mark == '"')
        ]
    return found


if __name__ == "__main__":
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "src"
    sys.exit("\n".join(violations(root)) or None)
