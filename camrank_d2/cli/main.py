"""The `camrank` entry point."""

import io
import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import typer

from ..errors import CamrankError

app = typer.Typer(
    help="Find, outline and rank camouflaged objects.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _file in pkgutil.iter_modules([str(Path(__file__).parent)]):  # a file for each command
    _name = _file.name
    if _name != "main" and hasattr(_module := import_module(f".{_name}", __package__), "command"):
        _context = getattr(_module, "CONTEXT", None)
        app.command(_name.replace("_", "-"), context_settings=_context)(_module.command)


def main(args: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that it cannot encode is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    # Huge pages for large tensors: page faults otherwise take a sixth of a step on Linux.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        app(args, prog_name="camrank")
    except (CamrankError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
