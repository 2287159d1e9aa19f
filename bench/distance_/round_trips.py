"""Throughput and the time to the first batch, through the same relay at several round trips."""

from contextlib import ExitStack
from functools import partial

from harness import Figure, Setup, column, ratios, trial
from servers import running

ROUND_TRIPS = (0, 30, 100)


def compare(setup: Setup, urls: dict[int, str], raw: bool) -> list[Figure]:
    cases = {str(ms): partial(trial, "headrace", source=url, raw=raw) for ms, url in urls.items()}
    cases["local"] = partial(trial, "headrace", source=str(setup.shards()), raw=raw)
    results = setup.interleave(cases | {"control": cases["0"]})
    work, nearest = "Raw" if raw else "Decoded", results["0"]
    figures = [
        Figure(f"{work}, local shards", column(results["local"], "rate"), "samples/s"),
        Figure(f"{work}, 0 ms", column(nearest, "rate"), "samples/s"),
        Figure(
            f"{work}, control: 0 ms over 0 ms", ratios(results["control"], nearest, "rate"), "x"
        ),
    ]
    for ms in ROUND_TRIPS[1:]:
        share = ratios(results[str(ms)], nearest, "rate")
        figures.append(Figure(f"{work}, {ms} ms over 0 ms", share, "x", None if raw else 0.95))
    for ms in () if raw else ROUND_TRIPS:
        seconds = column(results[str(ms)], "first_batch")
        name = f"From opening to the first batch, {ms} ms"
        figures.append(Figure(name, seconds, "s", at_most=10 * ms / 1000 + 0.2))
    return figures


def run(setup: Setup) -> list[Figure]:
    with ExitStack() as stack:
        daemon = stack.enter_context(running("serve", setup.shards(), "--listen", "127.0.0.1:0"))
        urls = {
            ms: f"hr://{stack.enter_context(running('relay', daemon, '--rtt', f'{ms}ms'))}/"
            for ms in ROUND_TRIPS
        }
        return compare(setup, urls, raw=False) + compare(setup, urls, raw=True)
