"""Finds the configs and descriptions that come with the package."""

from pathlib import Path

from tada_jax.errors import UserError, suggest

# A wheel carries them inside the package, and a checkout beside it.
_PACKAGE = Path(__file__).parent
ROOT = _PACKAGE / "included" if (_PACKAGE / "included").is_dir() else _PACKAGE.parent
SUFFIXES = {"configs": ".py", "data": ".yaml"}


def locate(name: str, folder: str, beside: Path = Path()) -> Path:
    """The file `name` from `beside`, or else the one of that name in the built-in `folder`."""
    path, suffix = Path(name).expanduser(), SUFFIXES[folder]
    options = [beside / path, beside / f"{path}{suffix}"]
    if str(path.parent) in (".", folder):
        options.append(ROOT / folder / (path.name.removesuffix(suffix) + suffix))
    for option in options:
        if option.is_file():
            return option.resolve()
    names = sorted(file.stem for file in (ROOT / folder).glob(f"*{suffix}"))
    raise UserError(f"'{name}' is neither a file nor a built-in name. {suggest(path.stem, names)}")
