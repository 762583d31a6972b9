"""Turns a file's bytes into text."""

import codecs

from mce.errors import InputError

MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def decode(name: str, content: bytes) -> tuple[str, list[str]]:
    """Returns the text with plain newlines, and a warning if its encoding was a guess."""
    marked = [encoding for encoding, marks in MARKS.items() if content.startswith(marks)]
    start = content[:400]
    if not marked and start.count(0) > len(start) // 3:  # a zero beside each plain letter
        marked = ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    for encoding in marked or ["utf-8", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeError:
            continue
        if "\0" in text:
            break
        notes = []
        if encoding == "cp1252":
            sample = next(word for word in text.replace(",", " ").split(" ") if not word.isascii())
            notes.append(
                f"Warning: {name} is not UTF-8, so it is read as Windows-1252, as in "
                f"{sample[:40]!r}. If that is garbled, save it as UTF-8."
            )
        text = text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n")
        return text.replace("\r", "\n").rstrip("\x1a"), notes
    raise InputError(
        f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Unpack it, or save it as "
        "CSV in UTF-8, JSON Lines, Excel or Parquet."
    )
