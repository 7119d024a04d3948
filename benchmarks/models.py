"""The style classifier, and a Hugging Face model beside transformers itself."""

import json

import umlbench
from benchmarks.timing import command, row, timed, write_lines
from tests import shared

T5 = "google-t5/t5-small"
PLAIN_T5 = f"""
import sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained("{T5}")
model = transformers.AutoModelForSeq2SeqLM.from_pretrained("{T5}")
lines = sorted(sys.stdin.read().splitlines(), key=len)
for start in range(0, len(lines), 32):
    texts = ["translate English to German: " + each for each in lines[start:start + 32]]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    print(tokenizer.batch_decode(model.generate(**batch, num_beams=4, max_new_tokens=128)))
"""


def style(scratch):
    """Each row is: the sides, sentences, the whole command, accuracy, the yardstick's."""
    mirror = shared.mirror_with_tvsub(scratch / "mirror")
    umlbench.prepare(["tvsub", "tv4dialog", "multi30k", "msctd/en-de"], splits="train", mirror=mirror)
    lines = [each["references"][0] for each in umlbench.export("tv4dialog/zh-en/train", references=True)]
    for start, name in enumerate(("even", "odd")):
        write_lines(
            scratch / f"{name}.jsonl",
            (json.dumps({"source": str(n), "target": text}) for n, text in enumerate(lines[start::2])),
        )
        declaration = [f'name = "{name}/xx-en"', 'genre = "DocMT"', f'splits.train = "{name}.jsonl"']
        umlbench.prepare(write_lines(scratch / f"{name}.toml", declaration), splits="train")
    for sides in (("tvsub", "tv4dialog"), ("multi30k", "msctd/en-de"), ("even", "odd")):
        arguments = ["style", "train", *sides, "--out", scratch / sides[0], "--json"]
        seconds, printed = timed(lambda arguments=arguments: command("umlbench", *arguments), runs=1)
        found = json.loads(printed)
        figures = (f"{found[key]:.1f}" for key in ("accuracy", "yardstick"))
        row(" and ".join(sides), f"{found['sentences']['train']:,}", f"{seconds:.0f} s", *figures)


def hub(scratch):
    umlbench.prepare("ted/en-de", mirror=shared.MIRROR)
    text = "".join(f"{each['source']}\n" for each in list(umlbench.export("ted/en-de"))[::8]).encode()
    peer, _ = timed(lambda: command("python", "-c", PLAIN_T5, stdin=text))
    for engine in ("ctranslate2", "int8"):
        arguments = ["translate", T5, "--pair=en-de", f"--engine={engine}"]
        ours, _ = timed(lambda arguments=arguments: command("umlbench", *arguments, stdin=text), runs=1)
        row(
            f"t5-small, {len(text.splitlines())} sentences, beam 4, {engine}",
            f"{peer:.0f} s",
            f"{ours:.0f} s",
            f"{peer / ours:.1f}x",
        )
