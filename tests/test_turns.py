import sys

from benchmarks import turns

PAUSING = f"""
import pathlib, sys
print({turns.PROMPT!r}, flush=True)
input()
with pathlib.Path(sys.argv[1]).open("a") as order:
    order.write(sys.argv[2])
print("timed", sys.argv[2])
"""


def test_benchmarks_are_timed_in_order_and_a_late_or_broken_one_loses_no_other(tmp_path, capsys):
    def python(code, *arguments):
        return [sys.executable, "-uc", code, tmp_path / "order", *arguments]

    commands = {
        "first": python("import time; time.sleep(0.2)" + PAUSING, "a"),
        "late": python("import time; print('compiling'); time.sleep(600)"),
        "broken": python("raise SystemExit('no such form')"),
        "second": python(PAUSING, "b"),
    }
    assert not turns.take_turns(commands, preparing=3, seconds=60)
    assert (tmp_path / "order").read_text() == "ab"
    assert capsys.readouterr().out.split("\n\n") == [
        "## late\ncompiling\nOut of time.",
        "## first\ntimed a",
        "## broken\nno such form\nFailed.",
        "## second\ntimed b",
        "",
    ]
    assert turns.take_turns({"alone": commands["second"]}, preparing=60, seconds=60)
