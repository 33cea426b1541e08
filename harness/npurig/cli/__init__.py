"""The `npurig` command."""

from __future__ import annotations

import importlib
import pkgutil
from types import ModuleType
from typing import Any

import click

from npurig.cli import commands
from npurig.device.errors import InputError, RigError

__all__ = ["main"]


class _LazyGroup(click.Group):
    """A package's modules as commands. Only the one that runs is imported, to keep start-up short."""

    def __init__(self, name: str, package: ModuleType, **settings: Any) -> None:
        super().__init__(name, **settings)
        self._package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(found.name for found in pkgutil.iter_modules(self._package.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{self._package.__name__}.{cmd_name}")
        if hasattr(module, "__path__"):
            return _LazyGroup(cmd_name, module, help=module.__doc__)
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on it, as `| head` expects
        except (RigError, OSError) as error:
            click.echo(f"npurig: {error}", err=True)
            ctx.exit(error.exit_code if isinstance(error, RigError) else InputError.exit_code)


main = click.version_option(package_name="npurig")(
    _LazyGroup(
        "npurig",
        commands,
        help="Test Ascend NPU code on an emulator or a card.",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
)
