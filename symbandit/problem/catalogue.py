"""Where the built-in models are."""

from pathlib import Path


def built_ins() -> dict[str, Path]:
    """The built-in model files by name: inside an installed package, or beside a checkout's."""
    package = Path(__file__).parents[1]
    folder = package / "models" if (package / "models").is_dir() else package.parent / "models"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}
