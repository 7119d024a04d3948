from typing import Any

import click

import umlbench
from umlbench.cli.options import as_json, print_json, set_choice


@click.group()
def style() -> None:
    """Tell two genres' styles apart with a text-CNN."""


@style.command()
@click.argument("first", metavar="TASK_A")
@click.argument("second", metavar="[TASK_B]", required=False)
@click.option("--out", metavar="DIR", required=True, help="The classifier's folder.")
@click.option("--sentences", default=50_000, show_default=True, help="The most to train on, half from each.")
@click.option("--seed", default=1, show_default=True, help="Of the splits and the training.")
@as_json
def train(as_json: bool, **options: Any) -> None:
    """Train on the target sides of two tasks or genres. One alone is set against SentMT."""
    found = umlbench.train_style(**options)
    if as_json:
        return print_json(found)
    from umlbench.cli.tables import print_table

    header = ["Side", "Precision", "Recall", "F1", *(f"Taken for {each.name}" for each in found.sides)]
    rows = [
        (
            side.name,
            *(f"{each:.1f}" for each in (side.precision, side.recall, side.f1)),
            *map("{:,}".format, counts),
        )
        for side, counts in zip(found.sides, found.confusion, strict=True)
    ]
    print_table(header, [rows], numeric=header[1:])
    click.echo(
        f"\nAccuracy on {found.sentences['test']:,} held-out sentences, after training on "
        f"{found.sentences['train']:,}:\n"
        f"{found.accuracy:6.1f}  text-CNN\n{found.yardstick:6.1f}  logistic regression on TF-IDF, the "
        f"yardstick"
    )


@style.command()
@click.argument("classifier", metavar="DIR")
@click.argument("first", metavar="A.jsonl")
@click.argument("second", metavar="B.jsonl")
@set_choice
@as_json
def score(as_json: bool, **options: Any) -> None:
    """How often the translations under two prompts are told apart.

    A has the prompt of the classifier's first side, and B that of its second.
    """
    found = umlbench.score_style(**options)
    if as_json:
        return print_json(found)
    from umlbench.cli.tables import interval, print_table

    header = [
        "Genre or set",
        "Segments",
        "Accuracy",
        "",
        *(f"Of {name}" for name in found.sides),
        "Paired",
        "Identical",
    ]
    sections = [
        [
            (
                name,
                f"{each.segments:,}",
                f"{each.accuracy:.1f}",
                interval(each.ci),
                *(f"{share:.1f}" for share in (*each.by_side, each.paired, each.identical)),
            )
            for name, each in part.items()
        ]
        for part in (found.genres, found.sets)
    ]
    print_table(header, sections, numeric=list(filter(None, header[1:])))
    click.echo(
        "\nAccuracy is the translations that are put on their prompt's side; 50 is chance. "
        "[ ] is a 95% interval.\n"
        f"Paired is the segments whose two translations are ordered rightly; "
        f"a tie counts half.\n{found.signature}"
    )
