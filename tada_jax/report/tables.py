"""Tables for the terminal."""

from collections.abc import Sequence
from typing import Any

from tada_jax.taxonomy import Taxonomy


def table(rows: Sequence[Sequence[object]], align: str) -> str:
    """Columns padded to the left (<) or right (>). Control characters are shown escaped."""
    cells = [
        [text if (text := str(cell)).isprintable() else ascii(text) for cell in row] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths)).rstrip()
        for row in cells
    )


def score_table(results: dict[str, Any], taxonomy: Taxonomy) -> str:
    def percent(value: float | None) -> str:
        return "absent" if value is None else f"{value:.1f}"

    rows = [("class", "IoU", "")]
    for (name, value), kind in zip(results["iou"].items(), taxonomy.kinds):
        rows.append((name, percent(value), "" if kind == "consistent" else f"* {kind}"))
    rows += [("", "", ""), ("mIoU", percent(results["miou"]), "")]
    if taxonomy.inconsistent:
        rows.append(("mIoU, inconsistent (*)", percent(results["miou_inconsistent"]), ""))
    if "boundary_miou" in results:  # a run that 0.1.0 scored lacks it
        rows.append(("boundary score", percent(results["boundary_miou"]), ""))
    rows += [(f"mIoU, {title}", percent(value), "") for title, value in results["means"].items()]
    for name, own in results.get("stages", {}).items():
        rows.append((f"mIoU, stage {name}", percent(own["miou"]), ""))
    return f"Step {results['step']}, {len(results['images'])} images\n{table(rows, '<><')}"
