"""The HTML page. The template draws its charts as SVG, from the coordinates worked out here."""

import base64
from typing import Any, NamedTuple

import cv2
import jinja2
import numpy as np

from tada_jax import methods
from tada_jax.report.runs import Run
from tada_jax.taxonomy import Taxonomy

MOST_POINTS = 200  # of one stage's curve
RUN_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
TITLES = {  # of the curves whose logged names do not explain them
    "val_miou": "Validation mIoU, estimated",
    "loss": "Total loss",
    "source": "Loss on the source",
    "labelled": "Loss on labelled images",
    "supervised": "Loss on labelled pixels",
    "marked": "Loss on marked pixels",
    "unmarked": "Loss on unmarked pixels",
    "dice": "Lack of overlap with the shots",
    "mixed": "Loss on mixed images",
    "pseudo": "Loss against its own labels",
    "self_training": "Loss against its own labels",
    "confident_share": "Share of confident pixels",
    "steps_per_second": "Steps a second",
}


class Chart(NamedTuple):
    """Its lines lie in a square of side 100, with y going down."""

    name: str
    steps: int
    low: float
    high: float
    lines: list[tuple[int, str]]  # the run's index, and the points


def render(runs: list[Run]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tada_jax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "css": lambda colour: "#{:02x}{:02x}{:02x}".format(*colour),
        "percent": lambda value: "" if value is None else f"{value:.1f}",
        "run_colour": lambda index: RUN_COLOURS[index % len(RUN_COLOURS)],
        "data_url": _data_url,
        "in_square": _in_square,
        "untangled": _untangled,
        "unusual": _unusual,
    }
    names = dict.fromkeys(["val_miou", "loss", *(name for run in runs for name in run.curves)])
    classes = {
        name: (colour, kind)
        for run in runs
        if run.results
        for name, colour, kind in zip(run.taxonomy.target, run.taxonomy.colours, run.taxonomy.kinds)
    }
    taxonomies: dict[Taxonomy, list[str]] = {}
    for run in runs:
        taxonomies.setdefault(run.taxonomy, []).append(run.name)
    charts = [_chart(name, runs) for name in names if any(name in run.curves for run in runs)]
    template = environment.get_template("page.html")
    return template.render(runs=runs, classes=classes, taxonomies=taxonomies, charts=charts)


def _chart(name: str, runs: list[Run]) -> Chart:
    curves = [
        (index, np.array([part.mean(0) for part in np.array_split(np.array(curve), parts)]))
        for index, run in enumerate(runs)
        for curve in run.curves.get(name, [])
        for parts in [min(len(curve), MOST_POINTS)]
    ]
    steps = max(curve[-1][0] for run in runs for curve in run.curves.get(name, []))
    values = np.concatenate([points[:, 1] for _, points in curves])
    low, high = min(values.min(), 0), values.max()

    def line(points: np.ndarray) -> str:
        x, y = 100 * points[:, 0] / steps, 100 * (high - points[:, 1]) / (high - low or 1)
        pairs = [f"{a:.1f},{b:.1f}" for a, b in zip(x, y)]
        return " ".join([pairs[0], *pairs])  # so that a single point shows as a dot

    return Chart(
        TITLES.get(name, f"Loss: {name.replace('_', ' ')}"),
        steps,
        low,
        high,
        [(index, line(points)) for index, points in curves],
    )


def _unusual(method: dict[str, Any]) -> list[str]:
    """The options that make a method one of its ablations."""
    known = methods.options(method["name"]) if method["name"] in methods.METHODS else []
    usual = {field.name: field.default for field in known} | {"name": method["name"]}
    return [f"{key}={value}" for key, value in method.items() if value != usual.get(key)]


def _untangled(taxonomy: Taxonomy) -> list[int]:
    """The source classes in the order of their candidates, so that few lines cross."""
    return sorted(range(len(taxonomy.source)), key=lambda i: np.mean(taxonomy.candidates[i] or 256))


def _in_square(points: np.ndarray) -> list[list[float]]:
    scaled = (points - points.min(0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return (100 * scaled.astype(float)).round(1).tolist()


def _data_url(picture: np.ndarray) -> str:
    sharp = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    content = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85, *sharp])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
