"""Lets benchmarks compile at the same time, and be timed one after another."""

import argparse

PROMPT = "Ready. Press Enter when the machine is quiet."


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pause", action="store_true", help="wait for Enter before timing")


def wait(options: argparse.Namespace) -> None:
    if options.pause:
        print(PROMPT, flush=True)
        input()
