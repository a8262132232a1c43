"""Measures everything in docs/performance.md, on generated files and with random weights.

On an accelerator the benchmarks compile together and are then timed in turn, within ten minutes.
On a CPU they run one after another, for as long as they take.
"""

import argparse
import os
import shlex
import sys

import jax

from benchmarks import turns
from tada_jax import methods

PREPARING = 0.55  # the share of the time that is for compiling
A_DAY = 24 * 3600

FROZEN, PLUS = "--method tada_frozen --classes 17", "--method tada_plus --classes 17"
TINY_NETWORK = (
    "--config demo --steps 300 --set model.head=plain data.crop=64 "
    "data.source_size=128,64 data.target_size=128,64"
)
TUNED = [name for name in methods.METHODS if not methods.reads_features(name)]
GROUPS = 4  # of methods, since one process would compile for too long

EVERYWHERE = {
    "large": f"workflow --size 5472 3648 --classes 150 --source 5 --val 3 {TINY_NETWORK}",
    "small": f"workflow --size 128 64 --classes 10 --source 250 --val 20 {TINY_NETWORK}",
    "many": f"workflow --size 128 64 --classes 10 --source 25000 --val 20 {TINY_NETWORK}",
    "exports": "exports --count 10 --rounds 1",
    "exports-resnet": "exports --count 10 --rounds 1 --config custom:tada_plus,resnet18",
    "loop": "loop --tasks generated --set model.weights=",
}
# In the order in which they matter, for when time runs out.
PLANS = {
    "accelerator": {
        "paper": "step",
        "default": f"step {FROZEN} --model dinov2_base --crop 112 --batch 16",
        "fine-tuning": f"step {PLUS} --model dinov2_base",
        "resnet": "workflow --source 100 --val 100 --steps 400",
        **{
            f"methods-{n}": f"methods --methods {' '.join(TUNED[n::GROUPS])}" for n in range(GROUPS)
        },
        **EVERYWHERE,
    },
    "cpu": {
        "paper": "step --crop 192 --rounds 3",
        "default": f"step {FROZEN} --model dinov2_small --crop 98 --batch 8 --rounds 25",
        "fine-tuning": f"step {PLUS} --model dinov2_small --crop 168 --frozen-share 0.75",
        "methods": "methods",
        **EVERYWHERE,
    },
}
# For trying the command itself. The later of two options counts.
TINY_RUN = (
    "steps=2 model.name=dinov2_tiny data.crop=28 data.source_size=56,28 data.target_size=56,28"
)
SMALL = {
    "step": "--model dinov2_tiny --crop 28 --batch 2 --rounds 1 --forms jax float32",
    "methods": "--model dinov2_tiny --crop 28 --rounds 1 --methods target",
    "workflow": f"--size 64 32 --classes 6 --source 4 --val 2 {TINY_NETWORK} --steps 2",
    "exports": f"--count 2 --config custom --set {TINY_RUN} data.cells=100",
    "loop": f"--set model.weights= {TINY_RUN} data.cells=100",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plan", choices=PLANS, help="by default, that of this machine")
    parser.add_argument("--only", nargs="+", metavar="TITLE", help="as in PLANS")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the command")
    parser.add_argument("--minutes", type=float, default=9.5, help="of the accelerator's plan")
    parser.add_argument("--peer-python", default=sys.executable, help="with PyTorch and ONNX")
    options = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # all share the card
    plan = options.plan or ("cpu" if jax.default_backend() == "cpu" else "accelerator")
    seconds = A_DAY if plan == "cpu" else 60 * options.minutes
    if unknown := set(options.only or ()) - PLANS[plan].keys():
        parser.error(f"no {', '.join(unknown)} among {', '.join(PLANS[plan])}")

    def command(line: str) -> list[str]:
        name, *words = shlex.split(line)
        words += SMALL[name].split() * options.small
        words += ["--peer-python", options.peer_python] * (name in ("step", "exports"))
        words += ["--patience", str(0.9 * PREPARING * seconds)] * (name == "step")
        words += ["--pause"] * (name != "loop")  # whose cold runs are mostly compiling
        return [sys.executable, "-u", "-m", f"benchmarks.{name}", *words]

    commands = {title: command(PLANS[plan][title]) for title in options.only or PLANS[plan]}
    batches = [dict([one]) for one in commands.items()] if plan == "cpu" else [commands]
    ended = [turns.take_turns(batch, PREPARING * seconds, seconds) for batch in batches]
    if not all(ended):
        sys.exit("Not everything was measured.")


if __name__ == "__main__":
    main()
