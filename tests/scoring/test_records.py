"""JSON Lines submissions: matched by id, and refused wherever they could misalign."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import umlbench
from umlbench.scoring.submissions import Submission

REFERENCES = [f"Das ist der Satz mit der Nummer {number}." for number in range(6)]
RECORDS = [{"id": f"custom/{n}", "hypothesis": f"Dies ist der Satz mit der Nummer {n}."} for n in range(6)]
LINES = [json.dumps(record) for record in RECORDS]


@pytest.fixture
def arguments(write):
    def arguments(content, name="out.jsonl"):
        return ["score", write(name, content), "--ref", write("ref.txt", REFERENCES), "--pair", "en-de"]

    return arguments


ACCEPTED = {
    "any order": RECORDS[::-1],
    "other keys": [{"score": float("nan"), "meta": {"a": [1]}, **record} for record in RECORDS],
    "blank lines": ["", *LINES[:3], "  ", *LINES[3:], ""],
    "joined files with BOMs and CRLF": [f"\ufeff{line}\r" for line in LINES],
    "raw tab, CR and U+2028": [
        line.replace("Dies ist der Satz", "Dies\tist\rder\u2028Satz") for line in LINES
    ],
}


@pytest.mark.parametrize("name", ["out.jsonl", "out.txt"])
@pytest.mark.parametrize("content", ACCEPTED.values(), ids=ACCEPTED)
def test_records_score_as_their_text_does(cli, arguments, content, name):
    text = cli.json(*arguments([record["hypothesis"] for record in RECORDS], "out.de"))
    assert cli.json(*arguments(content, name)) == text


def test_gzip_and_mappings(cli, arguments):
    expected = cli.json(*arguments(RECORDS))
    assert cli.json(*arguments(gzip.compress("\n".join(LINES).encode()), "out.jsonl.gz")) == expected
    by_id = {record["id"]: record["hypothesis"] for record in RECORDS[::-1]}
    assert (
        json.loads(umlbench.score({"out": by_id}, references=[REFERENCES], pair="en-de").to_json())
        == expected
    )


def replaced(index, **fields):
    return [{**record, **fields} if place == index else record for place, record in enumerate(RECORDS)]


REFUSED = {
    "missing": (RECORDS[:1], ["1 of 6 segments, 5 missing", "custom/1, custom/2, custom/3 and 2 more"]),
    "repeated": ([*RECORDS, RECORDS[1], RECORDS[2]], ["2 ids repeated", "line 7: custom/1, first at line 2"]),
    "past the end": ([*RECORDS, {"id": "custom/6", "hypothesis": ""}], ["1 id unknown", "line 7", "0 to 5"]),
    "another set": (replaced(2, id="Custom/2"), ["1 id unknown", "line 3: 'Custom/2'. Did you mean custom?"]),
    "padded": (replaced(2, id="custom/02"), ["1 id unknown", "1 missing"]),
    "negative": (replaced(5, id="custom/-1"), ["1 id unknown", "1 missing"]),
    "other digits": (replaced(2, id="custom/٢"), ["1 id unknown", "1 missing"]),
    "a number": (replaced(2, id=2), ["1 id unknown", "line 3: 2"]),
    "null": (
        replaced(3, hypothesis=None),
        ["1 id whose hypothesis is not a string", "line 4: custom/3 is null"],
    ),
    "a list": (replaced(3, hypothesis=["a"]), ["line 4: custom/3 is list"]),
    "too long": (replaced(3, hypothesis="a" * 100_001), ["limit of 100,000 characters", "line 4"]),
    "bad JSON": (
        [*LINES[:4], LINES[4][:-9], "oops"],
        ["2 lines with bad JSON", "line 5", "line 6", "2 missing"],
    ),
    "two on a line": ([LINES[0] + LINES[1], *LINES[2:]], ["1 line with bad JSON", "line 1: Extra data"]),
    "an array": ([json.dumps(RECORDS, indent=2)], ["is a JSON array"]),
    "a string": ([*LINES, '"text"'], ["1 line not a JSON object"]),
    "another key": (
        [{"id": "custom/0", "mt": ""}],
        ['without both "id" and "hypothesis"', "line 1: has id, mt"],
    ),
    "deep": ([*LINES, '{"id": ' + "[" * 500_000], ["line 7", "nested past the limit"]),
}


@pytest.mark.parametrize("name", ["out.jsonl", "out.txt"])
@pytest.mark.parametrize(("content", "parts"), REFUSED.values(), ids=REFUSED)
def test_broken_records_are_refused(cli, arguments, content, parts, name):
    result = cli.run(*arguments(content, name))
    assert (result.exit_code, result.stdout) == (1, "")
    assert [part for part in [name, *parts] if part not in result.stderr] == []


def test_a_message_stays_short(cli, arguments):
    message = cli.error(*arguments([{"id": f"other/{n}", "hypothesis": ""} for n in range(5000)]))
    assert "5,000 ids unknown" in message
    assert len(message.splitlines()) < 10


@given(st.lists(st.text(), min_size=1, max_size=8), st.booleans(), st.randoms())
def test_any_text_comes_back_in_its_place(tmp_path_factory, hypotheses, escape, rng):
    lines = [
        json.dumps({"id": f"s/{n}", "hypothesis": h}, ensure_ascii=escape) for n, h in enumerate(hypotheses)
    ]
    rng.shuffle(lines)
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    path.write_bytes("\n".join(lines).encode())
    assert Submission("any", path).align(["s"], [], lambda _: len(hypotheses)) == {"s": hypotheses}
