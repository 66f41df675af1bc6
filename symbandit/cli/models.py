"""symbandit models"""

import tomllib
from typing import Annotated

from typer import Argument

from symbandit.cli import options, output
from symbandit.errors import InputError, suggest
from symbandit.problem.catalogue import built_ins


def models(
    name: Annotated[str | None, Argument(help="Print this model's file, to start from.")] = None,
    json: options.Json = False,
) -> None:
    """List the built-in models, or print one."""
    texts = {key: path.read_text(encoding="utf-8") for key, path in built_ins().items()}
    if name is not None and name not in texts:
        raise InputError(f'"{name}" is not a built-in model. {suggest(name, texts)}')
    about = {key: tomllib.loads(text)["description"] for key, text in texts.items()}
    if json:
        output.as_json(about if name is None else tomllib.loads(texts[name]))
    elif name is None:
        output.table(["model", "what it shows"], about.items())
    else:
        print(texts[name], end="")
