"""Text as words, for the models that are too small to have a tokenizer."""

import re

WORD = re.compile(r"\w+(?=n't\b)|n't\b|(?<=\w)'\w+|\w+|[^\w\s]")


def split_words(text: str) -> list[str]:
    """Contractions part as in the published word vectors: do, n't."""
    return WORD.findall(text.replace("’", "'"))
