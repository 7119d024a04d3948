from typing import Any

import click

import umlbench

_like = click.option("--like", metavar="TASK", required=True, help="The domain, direction and genre to have.")
_beam = click.option("--beam", type=int, help="As for `translate`.")
_leaks = click.option(
    "--allow-leaks", is_flag=True, help="Use a run that has seen the task's dev or test set."
)


@click.group()
def derive() -> None:
    """Make a training task from others. Any recipe can then use NAME."""


@derive.command()
@click.argument("name")
@_like
@click.option("--pool", metavar="SELECTOR", multiple=True, required=True, help="Tasks, of either direction.")
@click.option("--size", type=int, required=True, help="The pairs to take.")
def select(**options: Any) -> None:
    """Take the pairs of a pool that are most like a domain."""
    _print(umlbench.select_data(**options))


@derive.command("back-translate")
@click.argument("name")
@click.argument("model")
@click.argument("texts", metavar="FILE|TASK...", nargs=-1, required=True)
@_like
@_beam
@_leaks
def back_translate(**options: Any) -> None:
    """Give target-language text sources, by a MODEL of the other direction."""
    _print(umlbench.back_translate(**options))


@derive.command()
@click.argument("name")
@click.argument("model")
@click.argument("tasks", metavar="TASK...", nargs=-1, required=True)
@_beam
@_leaks
def distil(**options: Any) -> None:
    """Replace training targets with a teacher's translations."""
    _print(umlbench.distil(**options))


def _print(manifest: Any) -> None:
    click.echo(
        f"{manifest.task.name} has {manifest.segments:,} training pairs, of {manifest.cleaning.read:,} "
        f"before cleaning."
    )
