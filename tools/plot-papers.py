#!/usr/bin/env python3
"""Draw the papers' figures from the JSON of `dynafs-bench speed` and `dynafs-bench stats`."""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from statistics import NormalDist, median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

Record = dict[str, Any]

SCHEMA = 1
PLACES = {"cpu": "CPU", "host-to-host": "GPU, host to host", "resident": "GPU, resident"}
PAPERS = ("meaa", "maa", "orsca", "plbc")
COLOURS = {
    "meaa": "#0072b2",
    "maa": "#d55e00",
    "orsca": "#009e73",
    "plbc": "#cc79a7",
    "openssl-gcm": "#000000",
    "fastest-gcm": "#882255",
    "aes-128-ctr": "#777777",
    "speck-128-ctr": "#e69f00",
    "simon-128-ctr": "#56b4e9",
    "plaintext": "#777777",
    "control": "#444444",
}
CIPHER_MEASURES = {
    "difference": "difference, %",
    "key_sensitivity": "key sensitivity, %",
    "entropy": "entropy, bits",
    "correlation": "correlation",
}
MAC_MEASURES = {
    "mac_key_sensitivity": "key sensitivity, %",
    "mac_message_sensitivity": "message sensitivity, %",
    "mac_distinct_bytes": "distinct bytes",
    "mac_message_hits": "hits, message changed",
}


def size_label(size: int) -> str:
    for shift, unit in ((20, "MiB"), (10, "KiB")):
        if size >> shift:
            return f"{size / (1 << shift):g} {unit}"
    return f"{size} B"


def grid(rows: int, columns: int, width: float, height: float) -> tuple[Figure, list[list[Axes]]]:
    """Make a figure of panels that are each `width` by `height` inches."""
    figure = Figure(figsize=(columns * width, rows * height), layout="constrained")
    panels = [list(row) for row in figure.subplots(rows, columns, squeeze=False)]
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    return figure, panels


def draw_lines(axes: Axes, rows: list[Record], x: str, y: str) -> None:
    """Draw a line for each subject, through the median of its rows at each `x`."""
    for name, kind in dict.fromkeys((row["name"], row["kind"]) for row in rows):
        own = [row for row in rows if row["name"] == name]
        xs = sorted({row[x] for row in own})
        ys = [median(row["seal"][y] for row in own if row[x] == at) for at in xs]
        style = {"alone": "o-", "suite": "s-."}.get(kind, ".--")
        axes.plot(xs, ys, style, color=COLOURS.get(name), label=name, markersize=5)


def add_legend(figure: Figure) -> None:
    lines = {str(line.get_label()): line for axes in figure.axes for line in axes.lines}
    figure.legend(list(lines.values()), list(lines), loc="outside right center", frameon=False)


def throughput(report: Record) -> Figure | None:
    """Sealing against size: on one core, on the most threads, and in each place on the GPU."""
    views: dict[str, list[Record]] = {}
    for place, title in PLACES.items():
        rows = [row for row in report["results"] if row["place"] == place]
        counts = {row["threads"] for row in rows}
        for threads in sorted({1, max(counts)} if counts else ()):
            suffix = "" if place == "resident" else f", {threads} thread{'s' * (threads > 1)}"
            views[title + suffix] = [row for row in rows if row["threads"] == threads]
    figure, (panels,) = grid(1, len(views), 4.8, 3.8)
    for axes, (title, rows) in zip(panels, views.items(), strict=True):
        draw_lines(axes, rows, "bytes", "gb_per_s")
        sizes = sorted({row["bytes"] for row in rows})
        axes.set(title=title, xscale="log", xlabel="message size", ylabel="GB/s", ylim=(0, None))
        axes.set_xticks(sizes, [size_label(size) for size in sizes], rotation=45)
        axes.minorticks_off()
    add_legend(figure)
    figure.suptitle(" and ".join(filter(None, (report["cpu"], report["gpu"]))))
    return figure


def speedup(report: Record) -> Figure | None:
    """Sealing on the CPU against threads, as the median over the sizes."""
    rows = [row for row in report["results"] if row["place"] == "cpu"]
    counts = sorted({row["threads"] for row in rows})
    if len(counts) == 1:
        return None
    figure, ((axes,),) = grid(1, 1, 6.4, 3.8)
    axes.plot(counts, counts, ":", color="#bbbbbb", label="linear")
    draw_lines(axes, rows, "threads", "speedup")
    axes.set(title=report["cpu"], xlabel="threads", ylabel="speed-up, median over sizes", xticks=counts)
    add_legend(figure)
    return figure


def uniformity(report: Record) -> Figure | None:
    """The histogram and the recurrence plot of one plaintext and of its ciphertexts."""
    images = [image for image in report["images"] if image["name"] != "control"]
    figure, (above, below) = grid(2, len(images), 2.1, 2.1)
    tallest = max(max(image["histogram"]) for image in images)
    for histogram, recurrence, image in zip(above, below, images, strict=True):
        colour, excerpt = COLOURS[image["name"]], image["excerpt"]
        histogram.stairs(image["histogram"], fill=True, color=colour)
        histogram.set(title=image["name"], xlabel="byte", ylim=(0, 1.05 * tallest))
        recurrence.plot(excerpt[:-1], excerpt[1:], ",", color=colour)
        recurrence.set(xlabel="byte", xlim=(0, 255), ylim=(0, 255))
    above[0].set_ylabel("count")
    below[0].set_ylabel("next byte")
    return figure


def draw_distribution(axes: Axes, measure: Record) -> None:
    """Draw the values over all keys, and the paper's bell curve where it gives one."""
    values, paper, colour = measure["values"], measure["paper"], COLOURS[measure["cipher"]]
    if all(isinstance(value, int) for value in values):
        counts: Counter[int] = Counter(values)
        axes.bar(list(counts), [count / len(values) for count in counts.values()], color=colour)
        axes.locator_params(axis="x", integer=True)
    elif measure["measure"].startswith("mac_"):
        # Bins of two of the MAC's 256 bits. Any other width would catch unequal numbers of values.
        edges = [(bits - 0.5) * 100 / 256 for bits in range(0, 259, 2)]
        axes.hist(values, bins=edges, density=True, color=colour)
        axes.set_xlim(25, 75)
    else:
        axes.hist(values, bins=25, density=True, color=colour)
    if paper and paper["sd"]:
        bell = NormalDist(paper["mean"], paper["sd"])
        xs = [bell.mean + bell.stdev * step / 10 for step in range(-30, 31)]
        axes.plot(xs, [bell.pdf(x) for x in xs], color="black", linewidth=1)
    axes.set_yticks([])
    axes.locator_params(axis="x", nbins=4)


def distributions(report: Record, labels: dict[str, str], names: tuple[str, ...]) -> Figure | None:
    found = {(measure["cipher"], measure["measure"]): measure for measure in report["measures"]}
    ciphers = [name for name in names if all((name, key) in found for key in labels)]
    figure, panels = grid(len(ciphers), len(labels), 2.4, 1.5)
    for row, cipher in zip(panels, ciphers, strict=True):
        row[0].set_ylabel(cipher)
        for axes, top, key in zip(row, panels[0], labels, strict=True):
            draw_distribution(axes, found[cipher, key])
            top.set_title(labels[key], fontsize=10)
    return figure


FIGURES: dict[str, dict[str, Callable[[Record], Figure | None]]] = {
    "speed": {"throughput": throughput, "speedup": speedup},
    "stats": {
        "uniformity": uniformity,
        "ciphertexts": lambda report: distributions(report, CIPHER_MEASURES, PAPERS),
        "macs": lambda report: distributions(report, MAC_MEASURES, (*PAPERS, "control")),
    },
}


def figures_of(path: Path) -> Iterator[tuple[str, Figure]]:
    report = json.loads(path.read_text(encoding="utf-8"))
    if not isinstance(report, dict) or report.get("schema") != SCHEMA:
        raise ValueError(f"not the JSON of dynafs-bench, schema {SCHEMA}")
    for name, draw in FIGURES[report["command"]].items():
        if figure := draw(report):
            yield name, figure


def save(figure: Figure, path: Path) -> None:
    """Write a PNG with a palette, which is a fraction of the size."""
    full = BytesIO()
    figure.savefig(full, format="png", dpi=100)
    Image.open(full).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path, metavar="JSON", help="output of --json")
    parser.add_argument("--out", type=Path, default=Path(), help="folder for the PNG files (default: .)")
    arguments = parser.parse_args()
    for report in arguments.reports:
        try:
            for name, figure in figures_of(report):
                arguments.out.mkdir(parents=True, exist_ok=True)
                path = arguments.out / f"papers-{name}.png"
                save(figure, path)
                print(path)
        except (OSError, ValueError) as error:
            parser.exit(1, f"{parser.prog}: {report}: {error}\n")
        except (KeyError, TypeError) as error:
            parser.exit(1, f"{parser.prog}: {report}: incomplete JSON ({error}); run dynafs-bench again\n")


if __name__ == "__main__":
    main()
