"""`npurig container build`."""

from __future__ import annotations

from pathlib import Path

import click

from npurig.cli.container_options import assignments
from npurig.cli.paths import UserPath
from npurig.container.build import build_image
from npurig.container.engine import default_tag


@click.command()
@click.argument("kind", type=click.Choice(["emulator", "nightly"], case_sensitive=False), default="emulator")
@click.option("--base", metavar="IMAGE", help="One with Python, or for nightly the CANN image for your chip.")
@click.option("-t", "--tag", metavar="NAME", help="[default: npurig:emulator or npurig:nightly]")
@click.option(
    "--wheels",
    type=UserPath(exists=True, file_okay=False),
    help="Install from these wheels, and from no index.",
)
@click.option("--build-arg", "words", multiple=True, metavar="NAME[=VALUE]", help="PIP_INDEX_URL, or PACKAGES to add.")
@click.option("--network", metavar="NAME", help="The network of the build, such as host.")
def command(
    kind: str, base: str | None, tag: str | None, wheels: Path | None, words: tuple[str, ...], network: str | None
) -> None:
    """Build an image that holds this npurig: for the emulator (the default), or for a card."""
    tag = tag or default_tag(kind)
    arguments = assignments(words) | ({"BASE": base} if base else {})
    for text in build_image(kind, tag, arguments, wheels, network):
        click.echo(text, nl=False)
    click.echo(f"built {tag}")
