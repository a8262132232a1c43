"""Trains each variant on six real tasks from different fields, and prints the table.

`--set data_root=FOLDER` says where the data is. A variant may carry overrides, as in
"tada_frozen steps=300".
"""

from benchmarks import runs
from tada_jax.errors import UserError
from tada_jax.report.tables import table

TASKS = ("camvid_kitti", "crops", "blood", "scenes", "aerial", "large")


def main() -> None:
    parser = runs.parser(__doc__)
    parser.add_argument("--config", default="custom")
    parser.add_argument("--variants", nargs="+", default=["tada_frozen"])
    parser.add_argument("--tasks", nargs="+", default=TASKS, help="of the suite, or task files")
    options = parser.parse_args()
    rows, refusals = [["task", "variant", *runs.COLUMNS]], []
    for variant in options.variants:
        for task in options.tasks:
            try:
                each = runs.results(options, options.config, variant, task)
                rows.append([task, variant, *runs.row(each)])
            except UserError as error:  # such as a method that needs a source
                refusals.append(f"{variant} on {task}: {error}")
    print(table(rows, "<<>>>>"), *refusals, sep="\n")
    if len(rows) == 1:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
