import sys
from typing import Any

import click

import umlbench


@click.command()
@click.argument("selectors", metavar="SELECTOR...", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "text"]),
    default="jsonl",
    show_default=True,
    help="Whole records, or just the sources, one a line.",
)
@click.option("--references", is_flag=True, help="Add each segment's references and restored pronouns.")
@click.option(
    "--context",
    type=click.Choice(["task", "document", "none"]),
    default="task",
    show_default=True,
    help="The task's own, the three preceding sources, or none.",
)
@click.option("--prompt", metavar="GENRE", help="Put this genre's tag in the prompt, such as DocMT.")
@click.option(
    "--prompt-format",
    type=click.Choice(["1", "2", "3", "none", "plain"]),
    default="3",
    show_default=True,
    help="A format of the paper's Table 9, or no tag.",
)
def export(selectors: tuple[str, ...], form: str, **options: Any) -> None:
    """Print segments to translate.

    A SELECTOR wider than a set means its test sets.
    """
    import msgspec

    if form == "text" and options["references"]:
        raise click.UsageError("--format text gives only sources. For references, use --format jsonl.")
    records = umlbench.export(selectors, **options)
    lines = (
        record["source"].encode() if form == "text" else msgspec.json.encode(record) for record in records
    )
    # Bytes, so that the output is UTF-8 with LF whatever the platform.
    sys.stdout.buffer.writelines(line + b"\n" for line in lines)
    sys.stdout.buffer.flush()
