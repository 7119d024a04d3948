"""What is known of each open file: its size, and its SHA-256 or git blob id."""

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

from umlbench.files import file_digest
from umlbench.lines import read_lines

GIT = "git:"


class Pin(NamedTuple):
    size: int | None = None
    digest: str | None = None

    def matches(self, path: Path) -> bool:
        """Without a digest, only an empty file or an error page can be told from the right file."""
        if not path.is_file() or self.size not in (None, size := path.stat().st_size):
            return False
        if self.digest is None:
            return size > 0 and not is_web_page(path)
        return self.digest == (_blob_id(path, size) if self.digest.startswith(GIT) else file_digest(path))

    def __str__(self) -> str:
        kind = "git blob id" if str(self.digest).startswith(GIT) else "SHA-256"
        return f"the {kind} pinned for it, {self.digest}" if self.digest else "any data"


def pin(url: str) -> Pin:
    return pins().get(url, Pin())


@functools.cache
def pins() -> dict[str, Pin]:
    """By address. In the table, a line without tabs is the folder of the files below it."""
    found, folder = {}, ""
    for line in list(read_lines(Path(__file__).with_suffix(".tsv")))[1:]:
        if "\t" in line:
            name, size, digest = line.split("\t")
            found[folder + name] = Pin(int(size) if size else None, digest)
        else:
            folder = line
    return found


def _blob_id(path: Path, size: int) -> str:
    return GIT + file_digest(path, hashlib.sha1(b"blob %d\0" % size))


def is_web_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(200).lstrip().lower().startswith((b"<!doctype html", b"<html"))
