"""A saved run as bar charts: a bar is a median, and its whisker spans the rounds."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import EngFormatter

from comparison import short

COLOURS = {"ours": "#1f6fb2", "peer": "#8c96a0", "reference": "#d9b36c"}
LEFT_OUT = ("control", "threads1", "threads2")
TITLES = {
    "rate": "Samples a second (more is better)",
    "cpu_ms": "CPU-ms a sample (less is better)",
    "mib": "Peak memory, MiB",
    "shuffle": "Shuffle (1 is uniform)",
}
# The other comparisons have too few bars to need a picture.
PANELS = {
    "decode": ("cpu_ms", "mib", "shuffle"),
    "raw": ("rate", "cpu_ms", "shuffle"),
    "small": ("rate", "shuffle"),
    "tokens": ("rate", "shuffle"),
}
STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",  # text stays text, and the file small
    "svg.hashsalt": "headrace",  # the same run gives the same file
    "axes.spines.top": False,
    "axes.spines.right": False,
    "ytick.left": False,
}


def _panel(axes: Any, cases: list[dict[str, Any]], name: str) -> None:
    widest = max(case["summary"].get(name, {}).get("high", 0) for case in cases) or 1
    for row, case in enumerate(cases):
        if spread := case["summary"].get(name):
            axes.barh(row, spread["median"], 0.7, color=COLOURS[case["role"]])
            axes.hlines(row, spread["low"], spread["high"], color="black", linewidth=0.8)
            axes.text(spread["high"] + widest * 0.03, row, short(spread["median"]), va="center")
    axes.set_xlim(0, widest * 1.3)
    axes.locator_params(axis="x", nbins=4)
    axes.set_title(TITLES[name], loc="left", fontsize=9)
    if name == "rate":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _chart(comparison: dict[str, Any], machine: str) -> Any:
    names = PANELS.get(comparison["name"], ())
    cases = [c for key, c in comparison["cases"].items() if c["rounds"] and key not in LEFT_OUT]
    if not (names and cases):
        return None
    cases.sort(key=lambda case: case["summary"][names[0]]["median"], reverse=names[0] == "rate")
    canvas = Canvas(figsize=(9, 1.1 + 0.25 * len(cases)), layout="constrained")
    widths = [2 if name in ("rate", "cpu_ms") else 1.2 for name in names]
    panels = canvas.subplots(1, len(names), sharey=True, width_ratios=widths)
    for axes, name in zip(panels, names, strict=True):
        _panel(axes, cases, name)
    panels[0].set_yticks(range(len(cases)), [case["title"] for case in cases])
    panels[0].invert_yaxis()
    canvas.suptitle(comparison["title"], x=0.01, ha="left", fontweight="bold")
    note = f"Median and range of {len(cases[0]['rounds'])} rounds on {machine}."
    if any(case["role"] == "reference" for case in cases):
        note += " Yellow does less work."
    canvas.supxlabel(note, x=0.01, ha="left", fontsize=8, color="#555555")
    return canvas


def draw(report: dict[str, Any], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE):
        for comparison in report["comparisons"]:
            if canvas := _chart(comparison, report["machine"]):
                canvas.savefig(folder / f"{comparison['name']}.svg", metadata={"Date": None})
