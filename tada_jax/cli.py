"""The `tada` command: a thin layer over the package's functions."""

import argparse
import errno
import gc
import io
import logging
import sys
from collections.abc import Sequence
from typing import Any

import tada_jax
from tada_jax.console import RESULT, log
from tada_jax.errors import Interrupted, UserError
from tada_jax.garbage import uncollected

OVERRIDE = "--config."
OUT_OF_MEMORY = (
    "out of memory. In training, try --config.model.remat=true, or a smaller --config.data.crop "
    "or --config.batch. In prediction, try --window=512 or smaller --scales."
)


def numbers(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="tada", description="Segmentation for a new domain with new or split classes."
    )
    commands = main.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, *required: str) -> Any:
        overrides = name in ("train", "check", "evaluate", "report", "suggest")
        sub = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog="--config.KEY=VALUE overrides a setting." if overrides else None,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,  # the functions have the defaults
        )
        for option in required:
            sub.add_argument(f"--{option}", required=True, help=helps[option])
        sub.add_argument("--quiet", action="store_true", help="show only results and warnings")
        return sub.add_argument

    def choose_network(add: Any) -> None:
        add("--teacher", action="store_true", help="use the student's moving average")
        add("--step", type=int, help="a checkpoint other than the newest")
        add("--stage", help="a stage other than the last; A,B is their ensemble")

    def choose_views(add: Any) -> None:
        add("--flip", action="store_true", help="average with the mirror image")
        add("--scales", type=numbers, help="average over these, as in 0.75,1,1.5")
        add("--window", type=int, metavar="SIDE", help="slide a window over the scaled image")
        choose_network(add)

    helps = {
        "config": "a config file or a built-in name, with an optional :variant",
        "workdir": "the run's folder",
        "images": "an image, a folder tree, or a quoted glob",
    }
    add = command("train", "Train, or resume, then score.", "config", "workdir")
    hosts = "train across hosts; under Slurm and on TPU pods it needs no value"
    add("--distributed", nargs="?", const="auto", metavar="HOST:PORT,COUNT,RANK", help=hosts)

    add = command("check", "Validate a task without training.", "config")
    add("--sheet", help="where to draw images under their labels (contact_sheet.png)")

    add = command("evaluate", "Score a run on a labelled split.", "workdir")
    add("--split", help="val (the default), test, train, labelled or source.train")
    choose_views(add)

    add = command("predict", "Write masks for images.", "workdir", "images")
    add("--out", required=True, help="the folder for the masks")
    add("--overlay", action="store_true", help="also write the tinted image with a legend")
    add("--confidence", action="store_true", help="also write each pixel's probability")
    add("--ids", action="store_true", help="write the data set's own ids or colours")
    add("--format", help="png (the default), labelme or coco")
    add("--table", action="store_true", help="also write each image's class areas and confidence")
    choose_views(add)

    add = command("suggest", "Choose the next images to label, and predict them.", "workdir")
    add("--out", required=True, help="the folder for their copies and labelme files")
    add("--count", type=int, help="how many (5)")
    add("--among", type=int, help="how many of the unlabelled images to look at (200)")

    add = command("report", "Write an HTML page on one run, or on several side by side.")
    add("--workdir", dest="workdirs", required=True, nargs="+", action="extend", metavar="WORKDIR")
    add("--out", help="the page (report.html in the first workdir); the tables go beside it")

    add = command("export", "Write a model that runs without this package.", "workdir")
    add("--out", required=True, help="NAME.onnx, or NAME.jax for jax.export")
    add("--shape", type=numbers, metavar="W,H", help="of the images, if unlike the training size")
    choose_network(add)
    return main


def launch() -> None:
    """The command, in a process of its own."""
    main(alone=True)


def main(argv: Sequence[str] | None = None, alone: bool = False) -> None:
    """`alone` promises that no code has run before, which might have changed ours."""
    words, others, overrides = iter(sys.argv[1:] if argv is None else argv), [], {}
    for word in words:
        if word.startswith(OVERRIDE):
            key, equals, value = word.removeprefix(OVERRIDE).partition("=")
            overrides[key] = value if equals else next(words, "")
        else:
            others.append(word)
    arguments = vars(parser().parse_args(others))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name need not be valid text
        sys.stdout.reconfigure(errors="backslashreplace")
    log.setLevel(RESULT if arguments.pop("quiet", False) else logging.INFO)
    sys.unraisablehook = _report_unraisable
    try:
        run(arguments.pop("command"), arguments, overrides, alone)
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        advice = " Free some space, then run the command again." * (error.errno == errno.ENOSPC)
        sys.exit(f"error: {error}.{advice}")
    except (MemoryError, RuntimeError, ValueError) as error:  # JAX raises the last two for it
        if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
            sys.exit(f"error: {OUT_OF_MEMORY}")
        raise
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        sys.exit(128 + stop.signal)
    except KeyboardInterrupt:
        sys.exit(130)


def run(command: str, arguments: dict[str, Any], overrides: dict[str, str], alone: bool) -> None:
    if "distributed" in arguments:
        from tada_jax.run import devices

        devices.join_hosts(arguments.pop("distributed"))
    with uncollected():  # importing
        from tada_jax.models import traces

        function = getattr(tada_jax, "write_report" if command == "report" else command)
        gc.freeze()  # what is imported stays, so no later collection need look at it
    if "config" in arguments:
        arguments["config"], is_ours = _load_config(arguments["config"], overrides)
        alone &= is_ours
    elif command in ("evaluate", "report", "suggest"):
        arguments["overrides"] = overrides
    elif overrides:
        raise UserError(f"{command} takes its settings from the workdir, not from --config.")
    if alone and command != "export":  # which needs the operations themselves
        traces.keep()
    function(**arguments)


def _load_config(name: str, overrides: dict[str, str]) -> tuple[Any, bool]:
    """The config, and whether it ran no code but ours. A clone's configs may have been edited."""
    from tada_jax.config import loading

    imported = set(sys.modules)
    config = tada_jax.load_config(name, overrides)
    added = {module.partition(".")[0] for module in sys.modules.keys() - imported}
    return config, loading.is_builtin(name) and added <= {"tada_jax", *sys.stdlib_module_names}


def _report_unraisable(event: Any) -> None:
    """After a failed save or load, TensorStore's other reads and writes find Orbax's loop gone."""
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)
