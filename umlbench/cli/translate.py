import sys
from typing import Any

import click

import umlbench


@click.command()
@click.argument("model")
@click.argument("selectors", metavar="[SELECTOR]...", nargs=-1)
@click.option("--out", metavar="FILE", help="The submission: .jsonl or .jsonl.gz.")
@click.option("--prompt", metavar="GENRE", help="This genre's prompt in place of each task's own, or `all`.")
@click.option("--pair", metavar="SRC-TGT", help="The languages of standard input. A run needs none.")
@click.option("--beam", type=int, help="The beam's width. [default: the recipe's; 4; for chat 1]")
@click.option("--iterations", type=int, help="Of a Mask-Predict run. [default: the recipe's]")
@click.option(
    "--engine",
    type=click.Choice(["ctranslate2", "int8", "torch"]),
    help="int8 is CTranslate2 with rounded weights. [default: ctranslate2, where it can]",
)
@click.option(
    "--allow-leaks", is_flag=True, help="Also translate sets that a run's training data gives away."
)
@click.option("--template", metavar="FILE", help="What a chat model is told, as TOML.")
@click.option("--name", metavar="MODEL", help="The endpoint's model.")
@click.option(
    "--key-env",
    metavar="VARIABLE",
    help="Holds the endpoint's key. [default: OPENAI_API_KEY, for OpenAI and localhost]",
)
@click.option("--concurrency", type=int, help="Requests at a time. [default: 8]")
@click.option("--per-minute", type=float, help="The most requests a minute.")
@click.option(
    "--copy-refused", is_flag=True, help="Submit the source where the endpoint gives no translation."
)
@click.option(
    "--reuse/--anew", default=None, help="Take the answers of an earlier job with this --out, or ask again."
)
def translate(
    model: str,
    selectors: tuple[str, ...],
    out: str | None,
    pair: str | None,
    reuse: bool | None,
    **options: Any,
) -> None:
    """Translate prepared sets into a submission, or standard input.

    \b
    MODEL is one of:
      run                         the --out of `umlbench train`
      google-t5/t5-small          a Hugging Face model: a name, hf:NAME or a folder
      http://localhost:8000/v1    an OpenAI-compatible endpoint, with --name
      copy, memory                the source; the nearest training pair's target

    A SELECTOR wider than a set means its test sets. Without one, each line of standard input
    gives a line of standard output; with --prompt all, a JSON object by genre.
    """
    if bool(selectors) != bool(out):
        raise click.UsageError("Give both a SELECTOR and --out FILE, or neither to translate standard input.")
    if out and pair:
        raise click.UsageError("--pair is for standard input. To narrow sets, select them, such as en-de.")
    if out:
        for path in umlbench.translate(model, selectors, out, reuse=reuse, **options):
            click.echo(path)
        return
    import msgspec

    from umlbench.lines import STANDARD_INPUT, read_lines

    is_all = (options["prompt"] or "").lower() == "all"
    for found in umlbench.translate_texts(model, read_lines(STANDARD_INPUT), pair=pair, **options):
        sys.stdout.buffer.write(
            (msgspec.json.encode(found) if is_all else "".join(found.values()).encode()) + b"\n"
        )
    sys.stdout.buffer.flush()
