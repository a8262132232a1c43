"""The `tada` command. It imports JAX only once the arguments make sense."""

import argparse
import sys
from collections.abc import Sequence

from tada_jax.errors import UserError

OVERRIDE = "--config."


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="tada", description="Segmentation for a new domain with new or split classes."
    )
    commands = main.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, *required: str) -> argparse.ArgumentParser:
        epilog = None if name == "predict" else "--config.KEY=VALUE overrides a setting."
        sub = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        for option in required:
            sub.add_argument(f"--{option}", required=True, help=helps[option])
        return sub

    helps = {
        "config": "a config file or a shipped name, with an optional :variant",
        "workdir": "the run's folder",
        "images": "an image, or a folder tree of images",
        "out": "the folder for the masks",
    }
    command("train", "Train, or resume, then score.", "config", "workdir").add_argument(
        "--distributed",
        nargs="?",
        const="auto",
        metavar="HOST:PORT,COUNT,RANK",
        help="train across hosts; under Slurm and on TPU pods it needs no value",
    )
    command("check", "Validate a task without training.", "config").add_argument(
        "--sheet", default="contact_sheet.png", help="where to draw images under their labels"
    )
    command("evaluate", "Score a run's newest checkpoint.", "workdir")
    command("predict", "Write masks for images.", "workdir", "images", "out")
    return main


def main(argv: Sequence[str] | None = None) -> None:
    words, others, overrides = iter(sys.argv[1:] if argv is None else argv), [], []
    for word in words:
        if word.startswith(OVERRIDE):
            key, equals, value = word.removeprefix(OVERRIDE).partition("=")
            overrides.append((key, value if equals else next(words, "")))
        else:
            others.append(word)
    arguments = parser().parse_args(others)
    try:
        run(arguments, overrides)
    except (UserError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def run(arguments: argparse.Namespace, overrides: list[tuple[str, str]]) -> None:
    from tada_jax import commands, config
    from tada_jax.training import devices

    if arguments.command == "train":
        if arguments.distributed:
            devices.join_hosts(arguments.distributed)
        commands.train(config.load(arguments.config, overrides), arguments.workdir)
    elif arguments.command == "check":
        commands.check(config.load(arguments.config, overrides), arguments.sheet)
    elif arguments.command == "evaluate":
        commands.evaluate(arguments.workdir, overrides)
    elif overrides:
        raise UserError("predict takes its settings from the workdir, not from --config.")
    else:
        commands.predict(arguments.workdir, arguments.images, arguments.out)
