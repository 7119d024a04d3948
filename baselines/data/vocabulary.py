"""One SentencePiece vocabulary for both languages, with the prompt's marks as tokens of their own."""

import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import sentencepiece

from umlbench import prompts
from umlbench.errors import UmlbenchError
from umlbench.schema import Genre
from umlbench.threads import cores

PAD, UNKNOWN, START, END, OBJECT = range(5)  # OBJECT holds the place of an image's vector
MASK = UNKNOWN  # which no text needs, since rare characters become bytes
OPENING, CLOSING, CONTEXT = (
    OBJECT + 1 + prompts.MARKS.index(mark) for mark in ("<bos>", "<eos>", "<context>")
)

Layout = list[int | str]  # a prompt's tokens, "{source}" and "{context}"

_LINE_BREAKS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")


def learn_vocabulary(texts: Iterable[str], size: int) -> bytes:
    """Text is taken as it is, and rare characters become bytes, so a target comes back as it went in."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            byte_fallback=True,
            character_coverage=0.9999,
            normalization_rule_name="identity",
            pad_id=PAD,
            unk_id=UNKNOWN,
            bos_id=START,
            eos_id=END,
            unk_surface="",
            control_symbols=["<object>", *prompts.MARKS],  # no text is ever split into these
            num_threads=cores(),
            minloglevel=2,
        )
    except RuntimeError as error:
        needed = re.search(r"required_chars\. \d+ vs (\d+)", str(error))
        raise UmlbenchError(
            f"data.vocabulary is {size:,}, but the characters and marks alone take {int(needed[1]):,}."
            if needed
            else f"No vocabulary can be learnt from these texts: {error}"
        ) from error
    return model.getvalue()


class Vocabulary:
    longest = 2048  # of a source's tokens

    def __init__(self, path: Path) -> None:
        try:
            self._pieces = sentencepiece.SentencePieceProcessor(model_proto=path.read_bytes())
        except RuntimeError as error:
            raise UmlbenchError(f"{path} is damaged. Copy the run again.") from error
        self.tokens: list[str] = self._pieces.id_to_piece(list(range(len(self._pieces))))
        self.ids = {token: number for number, token in enumerate(self.tokens)}
        self.separator, self.no_context = self.ids[prompts.SEPARATOR.strip()], [self.ids[prompts.NO_CONTEXT]]

    def __len__(self) -> int:
        return len(self.tokens)

    def layout(self, genre: Genre, format: prompts.PromptFormat) -> Layout:
        return [self.ids[part] if part in prompts.MARKS else part for part in prompts.layout(genre, format)]

    def prefix(self, genre: Genre, format: prompts.PromptFormat) -> list[int]:
        """What a translation starts with."""
        return [self.ids[prompts.target_mark(genre)]] if format == "3" else []

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        encoded: list[list[int]] = self._pieces.encode(list(texts), num_threads=cores())
        return encoded

    def decode(self, ids: Sequence[int]) -> str:
        """On one line, whatever bytes the model chose. Marks leave nothing."""
        return _LINE_BREAKS.sub(" ", self._text(ids)).strip()

    def _text(self, ids: Sequence[int]) -> str:
        return str(self._pieces.decode(list(ids)))
