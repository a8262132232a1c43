import re

from trees import ROOT

# A module may import only from its own layer and those after it.
LAYERS = [
    ["cli", "__init__"],
    ["commands"],
    ["report"],
    ["training", "inference"],
    ["recipes", "workdir", "migration"],
    ["methods"],
    ["models"],
    ["data", "ops", "config"],
    ["taxonomy", "shipped", "outputs"],
    ["errors"],
]


def test_imports_go_one_way():
    rank = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    for file in (ROOT / "tada_jax").rglob("*.py"):
        own = file.relative_to(ROOT / "tada_jax").parts[0].removesuffix(".py")
        for dotted, listed in re.findall(
            r"(?m)^ *from tada_jax(?:\.(\w+)| import (.+))", file.read_text()
        ):
            for name in [dotted] if dotted else [part.split()[0] for part in listed.split(",")]:
                assert rank[name] >= rank[own], f"{file} imports {name}"
