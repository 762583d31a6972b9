"""The VQA benchmark's answer normalisation and its ten-annotator accuracy."""

import functools
import re
from collections import Counter
from collections.abc import Sequence

PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
ARTICLES = ("a", "an", "the")
NUMBERS = "zero one two three four five six seven eight nine ten"
# The benchmark mends these where one apostrophe is missing, and leaves words such as "well" alone.
CONTRACTIONS = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't
    haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've
    might've mustn't must've needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've
    shouldn't shouldn't've somebody'd've somebody'll somebody's someone'd someone'd've someone'll
    someone's something'd something'd've something'll that's there'd there'd've there're there's
    they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're
    what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're
    why's won't would've wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're
    you've
"""
SPELLINGS = {
    "none": "0",
    "somebody'd": "somebodyd",  # backwards, as the benchmark has it
    **{word: str(number) for number, word in enumerate(NUMBERS.split())},
    **{
        word[: mark.start()] + word[mark.end() :]: word
        for word in CONTRACTIONS.split()
        for mark in re.finditer("'", word)
    },
}


@functools.lru_cache(maxsize=1 << 18)
def normalise(answer: str) -> str:
    """
    >>> [normalise(text) for text in ("The Two dogs.", "1,000", "t-shirt", "2.5", "dont")]
    ['2 dogs', '1000', 't shirt', '2.5', "don't"]
    """
    text = answer.replace("\n", " ").replace("\t", " ").strip()
    thousands = re.search(r"\d,\d", text)
    gaps = {
        ord(mark): "" if thousands or f"{mark} " in text or f" {mark}" in text else " "
        for mark in PUNCTUATION
        if mark in text
    }
    words = re.sub(r"\.(?!\d)", "", text.translate(gaps)).lower().split()
    return " ".join(SPELLINGS.get(word, word) for word in words if word not in ARTICLES)


def answer_scores(given: Sequence[str]) -> dict[str, float]:
    """Each answer's accuracy: min(1, matches / 3), averaged over leaving one annotator out.

    >>> answer_scores(["yes"] * 7 + ["no", "No", "maybe"])
    {'yes': 1.0, 'no': 0.6, 'maybe': 0.3}
    """
    total = len(given)
    return {
        answer: (count * min(3, count - 1) + (total - count) * min(3, count)) / (3 * total)
        for answer, count in Counter(map(normalise, given)).most_common()
    }
