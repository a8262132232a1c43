"""`tada report`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tada_jax.console import log
from tada_jax.errors import UserError
from tada_jax.outputs import Outputs
from tada_jax.report import formats, page, runs
from tada_jax.run.workdir import Workdir


def write_report(
    workdirs: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    overrides: Mapping[str, object] | None = None,
) -> Path:
    """Writes one self-contained page, and beside it the table as Markdown, CSV and LaTeX.

    `overrides` may give the `task` and the `data_root`, if the data has moved.
    """
    given = [workdirs] if isinstance(workdirs, str | Path) else workdirs
    folders = list(dict.fromkeys(Workdir(path).path.resolve() for path in given))
    out = Path(out).expanduser() if out else folders[0] / "report.html"
    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must end in .html, unlike {out}.")

    tables = {end: out.with_name(f"{out.stem}-table{end}") for end in (".md", ".csv", ".tex")}
    outputs = Outputs([out, *tables.values()])
    above = os.path.commonpath([folder.parent for folder in folders])
    workdirs_by_name = {str(folder.relative_to(above)): Workdir(folder) for folder in folders}
    settings = [w.settings_at(overrides or {}, "report") for w in workdirs_by_name.values()]
    read = [runs.read(*named, own) for named, own in zip(workdirs_by_name.items(), settings)]

    outputs.write(out, page.render(read).encode(errors="replace"))
    log.info(f"Wrote {out}")
    if rows := runs.results_table(read):
        for suffix, text in formats.each(rows).items():
            outputs.write(tables[suffix], text.encode(errors="replace"))
        log.info(f"Wrote its table as {out.stem}-table.md, .csv and .tex")
    return out
