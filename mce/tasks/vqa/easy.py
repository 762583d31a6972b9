"""easy-vqa's generated shapes as a small VQA-CP: grid features, and priors that change."""

import functools
import importlib.resources
import io
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from PIL import Image

from mce.data.files import fingerprint
from mce.tasks.vqa.corpus import Corpus
from mce.tasks.vqa.questions import ANSWER_TYPES, Question
from mce.tasks.vqa.regions import Regions
from mce.training.seeds import generator

# A question's type is its opening.
TYPE = re.compile(
    r"what is the color|what (color|shape|is)|is there( not)?|is no?|is|does .* not|does"
)
RARE_SHARE, FIRST_TEST_ID = 0.15, 1_000_000
GRID, CELL = 3, 6


def easy_corpus() -> Corpus:
    content = [_read(f"{part}/questions.json") for part in ("train", "test")]
    train, test = (functools.partial(_questions, part) for part in ("train", "test"))
    name = "easy-vqa's generated shapes, with changed priors"
    return Corpus(name, fingerprint(*content), train, test, _regions)


def _read(name: str) -> bytes:
    return (importlib.resources.files("easy_vqa") / "data" / name).read_bytes()


def _questions(part: str) -> list[Question]:
    """Each type's answers take turns to be common in training and rare in test, or the reverse."""
    first, found = FIRST_TEST_ID if part == "test" else 0, []
    answers = defaultdict[str, set[str]](set)
    for number, (text, answer, image) in enumerate(json.loads(_read(f"{part}/questions.json"))):
        match = TYPE.match(text)
        kind = match[0] if match else ""
        answer_type = ANSWER_TYPES.index("yes/no" if answer in ("yes", "no") else "other")
        found.append(Question(first + number, first + image, text, kind, answer_type, {answer: 1}))
        answers[kind].add(answer)
    common = {
        (kind, answer)
        for turn, kind in enumerate(sorted(answers))
        for answer in sorted(answers[kind])[(turn + (part == "test")) % 2 :: 2]
    }
    lucky = generator(0, f"easy-vqa/{part}").rand(len(found)) < RARE_SHARE
    return [
        question
        for question, kept in zip(found, lucky, strict=True)
        if kept or (question.question_type, *question.scores) in common
    ]


def _regions(images: Collection[int]) -> Iterator[Regions]:
    """A cell's features are its pixels, less the background's colour."""
    corners = np.array([(column, row) for row in range(GRID) for column in range(GRID)])
    boxes = np.concatenate([corners, corners + 1], 1) / GRID
    for image in sorted(images):
        is_test, number = divmod(image, FIRST_TEST_ID)
        content = _read(f"{'test' if is_test else 'train'}/images/{number}.png")
        picture = Image.open(io.BytesIO(content)).convert("RGB")
        pixels = np.asarray(picture.resize((GRID * CELL,) * 2, Image.Resampling.BOX)) / 255
        cells = (pixels - np.median(pixels, (0, 1))).reshape(GRID, CELL, GRID, CELL, 3)
        yield Regions(image, boxes, cells.swapaxes(1, 2).reshape(GRID**2, -1))
