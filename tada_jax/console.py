"""The package's logger. Unless its level is raised, it shows progress and results on the console.

To send the messages elsewhere, replace the handlers of `logging.getLogger("tada_jax")`.
"""

import logging
import sys

RESULT = logging.INFO + 5  # the level of what a command was run for, such as a table of scores


class _Console(logging.Handler):
    """Writes warnings to stderr, and all else to stdout."""

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        stream = sys.stderr if is_warning else sys.stdout
        print("warning: " * is_warning + self.format(record), file=stream, flush=True)


log = logging.getLogger("tada_jax")
log.propagate = False  # importing Orbax may give the root logger a handler, which would repeat them
log.setLevel(log.level or logging.INFO)
if not log.handlers:
    log.addHandler(_Console())


def shows_progress() -> bool:
    return log.isEnabledFor(logging.INFO)
