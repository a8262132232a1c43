import ast

from trees import ROOT

# Each may import only those after it.
LAYERS = """
    cli __init__ commands report training inference run recipes config methods models sampling task
    data ops builtin outputs bounds names taxonomy console garbage errors
""".split()  # noqa: SIM905


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_go_one_way():
    for file in (ROOT / "tada_jax").rglob("*.py"):
        own = file.relative_to(ROOT / "tada_jax").parts[0].removesuffix(".py")
        for package, layer, *_ in (f"{name}.__init__".split(".") for name in imported(file)):
            if package == "tada_jax":
                assert LAYERS.index(layer) >= LAYERS.index(own), f"{file} imports {layer}"


def test_only_the_console_and_the_command_line_print():
    printing = {
        file.name
        for file in (ROOT / "tada_jax").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Name) and node.id == "print"
    }
    assert printing == {"console.py", "cli.py"}
