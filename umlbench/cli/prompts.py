from typing import Any

import click

import umlbench
from umlbench.cli.options import as_json, print_json, set_choice


@click.command()
@click.argument("outputs", metavar="FILE...|RUN_DIR", nargs=-1, required=True)
@set_choice
@click.option("--metrics", metavar="LIST", default="bleu", show_default=True, help="Of quality.")
@click.option("--plot", metavar="FILE", help="Draw the heat map into this .png, .pdf or .svg file.")
@click.option("--choose", metavar="FILE", help="Write a submission with each task's best prompt on dev.")
@as_json
def prompts(as_json: bool, **options: Any) -> None:
    """Compare prompts: quality, diversity and overlap on each set.

    Give the files of `translate --prompt all`, or a run and --set.
    """
    matrix = umlbench.compare_prompts(**options)
    if as_json:
        return print_json(matrix)
    from umlbench.cli.tables import print_table
    from umlbench.escaping import printable

    panels = matrix.panels()
    sections = [
        [
            (
                name * (not row),
                printable(each.name),
                *(f"{cells[row][column]:.2f}" for cells in panels.values()),
            )
            for row, each in enumerate(matrix.report.systems)
        ]
        for column, name in enumerate(matrix.overlaps)
    ]
    print_table(["Set", "Prompt", *panels], sections, numeric=list(panels))
    click.echo(
        "\nOverlap is BLEU against another prompt's output, and Identical the % of equal segments; "
        "both are means."
    )
    for task, prompt in matrix.chosen.items():
        click.echo(f"{task} gets {printable(prompt)}, its best prompt on dev")
