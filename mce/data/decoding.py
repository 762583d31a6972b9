"""Bytes as text."""

import math

from charset_normalizer import from_bytes

from mce.errors import InputError

WITH_A_MARK = ["utf_16", "utf_32"]


def decode(name: str, content: bytes) -> tuple[str, list[str]]:
    """The text with plain newlines, and a note if its encoding was a guess."""
    # With no threshold, the library lists every candidate in which the whole file is valid.
    # The first is taken: its own ranking garbles short files.
    candidates = [*WITH_A_MARK, *_candidates(content[:400])]
    valid = from_bytes(
        content,
        cp_isolation=candidates,
        threshold=math.inf,
        steps=1,
        chunk_size=4,
        preemptive_behaviour=False,
    )
    match = min(valid, key=lambda each: candidates.index(each.encoding), default=None)
    text = "\0" if match is None else str(match)
    if match is None or "\0" in text:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Unpack it, or save it as "
            "CSV in UTF-8, JSON Lines, Excel or Parquet."
        )
    notes = []
    if match.encoding == "cp1252":
        sample = next(word for word in text.replace(",", " ").split(" ") if not word.isascii())
        notes.append(
            f"Warning: {name} is not UTF-8, so it is read as Windows-1252, as in "
            f"{sample[:40]!r}. If that is garbled, save it as UTF-8."
        )
    text = text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n")
    return text.replace("\r", "\n").rstrip("\x1a"), notes


def _candidates(start: bytes) -> list[str]:
    """UTF-16 with no mark has a zero beside each plain letter, and is also valid UTF-8."""
    if start.count(0) <= len(start) // 3:
        return ["ascii", "utf_8", "cp1252"]
    return ["utf_16_le" if start[1::2].count(0) > start[::2].count(0) else "utf_16_be"]
