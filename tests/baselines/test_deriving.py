"""Tasks made from others."""

import random

import umlbench
from tests.baselines import toy


def pairs(name):
    return [(row["source"], row["references"][0]) for row in umlbench.export(name, references=True)]


def test_selection_finds_real_chat_planted_in_a_pool_of_the_other_direction(mirror, home, cli, tmp_path):
    umlbench.prepare(["bcontrast/de-en", "multi30k", "msctd/en-de"], splits="train", mirror=mirror)
    chat = pairs("bcontrast/de-en/train")
    random.Random(0).shuffle(chat)
    planted = [(english, german) for german, english in chat[:1000] if len(english) > 25][:300]
    pool = [*pairs("multi30k/en-de/train")[:4000], *planted, *pairs("msctd/en-de/train")[:4000]]
    for name, rows in (("pool/en-de", pool), ("domain/de-en", chat[1000:])):
        declared = toy.declare(
            tmp_path, name, "ChatMT", {"train": [{"source": a, "target": b} for a, b in rows]}
        )
        umlbench.prepare(declared, splits="train")
    assert "found/de-en has" in cli("derive", "select", "found", "--like=domain", "--pool=pool", "--size=300")
    found = {english for _, english in pairs("found/de-en/train")}
    assert len(found & {english for english, _ in planted}) > 0.7 * 300  # chance is 11
    for options, said in (
        (["found", "--size=5"], "exists"),
        (["koran", "--size=5"], "is taken"),
        (["../up", "--size=5"], "no name"),
        (["more", "--size=999999"], "the pool's"),
        (["more", "--size=5", "--pool=quotes"], "not in the languages"),
    ):
        assert said in cli.error("derive", "select", *options, "--like=domain", "--pool=pool")


def test_back_translation_and_distillation(unified, home, cli, write, tmp_path):
    toy.prepare(toy.declare(tmp_path, "other/yy-xx", "SentMT", toy.rows("a", toy.plain)), home)
    text = write("text.txt", "\ufeffbaka dilo fesu gopa hume\r\n\r\nrita paru nepo mano luvi\r\n".encode())
    cli("derive", "back-translate", "back", unified, text, "--like=other")
    assert pairs("back/yy-xx/train") == [
        ("tass urk vim wod xen", "baka dilo fesu gopa hume"),
        ("ulf irm ach ebb ost", "rita paru nepo mano luvi"),
    ]
    assert "does not translate yy-xx" in cli.error(
        "derive", "back-translate", "wrong", unified, text, "--like=plain"
    )

    rows = toy.rows("noisy", lambda rng, number: toy.plain(rng, number) | {"target": f"noise {number}"})
    rows["test"][0] = toy.rows("plain/xx-yy", toy.plain)["train"][0]
    toy.prepare(toy.declare(tmp_path, "noisy/xx-yy", "SentMT", rows), home)
    assert "gives away noisy/xx-yy/test" in cli.error("derive", "distil", "soft", unified, "noisy")
    cli("derive", "distil", "soft", unified, "noisy", "--allow-leaks")
    found = pairs("soft/xx-yy/train")
    assert (
        sum(target.split() == [toy.WORDS[word] for word in source.split()] for source, target in found) > 1400
    )
