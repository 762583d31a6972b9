"""Questions and their annotations, from VQA-CP v2's JSON or VQA v2's."""

import json
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from mce.data.files import DataFile
from mce.errors import InputError
from mce.tasks.vqa.answers import answer_scores, normalise

ANSWER_TYPES = ("yes/no", "number", "other")


class Question(NamedTuple):
    """`scores` holds each answer that was given, the commonest first."""

    id: int
    image: int
    text: str
    question_type: str
    answer_type: int
    scores: dict[str, float]


class Record(TypedDict):
    """A question or its annotation, as published. Each has only some of these fields."""

    question_id: int
    question: str
    image_id: int
    question_type: str
    answer_type: str
    answers: list[str]


def read_questions(questions: DataFile, annotations: DataFile) -> list[Question]:
    """In the order of their ids."""
    try:
        asked = {row["question_id"]: row["question"] for row in _records(questions, "questions")}
    except (KeyError, TypeError) as error:
        raise InputError(f"A record in {questions} lacks {error}. Get the file again.") from error
    found = {}
    for number, row in enumerate(_records(annotations, "annotations"), 1):
        try:
            question = _question(row, asked.get(row["question_id"], ""))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"Record {number} of {annotations} is not a VQA annotation "
                f"({type(error).__name__}: {error}). Give the file as it is published."
            ) from error
        if not isinstance(asked.get(row["question_id"]), str):
            raise InputError(f"{questions} lacks question {question.id}. Give the matching file.")
        found[question.id] = question
    if len(found) < len(asked):
        raise InputError(
            f"{annotations} answers {len(found):,} of the {len(asked):,} questions in {questions}. "
            "Give the matching file."
        )
    return sorted(found.values())


def read_vocabulary(file: DataFile) -> list[str]:
    answers = _records(file, "answers")
    if not all(isinstance(answer, str) for answer in answers):
        raise InputError(f"{file} is not a list of answers. Get it again, or move it.")
    return list(dict.fromkeys(normalise(str(answer)) for answer in answers))


def _question(row: Record, text: str) -> Question:
    if len(row["answers"]) < 4:
        raise ValueError("the accuracy needs at least four answers")
    return Question(
        int(row["question_id"]),
        int(row["image_id"]),
        text,
        str(row["question_type"]),
        ANSWER_TYPES.index(row["answer_type"]),
        answer_scores(row["answers"]),
    )


def _records(file: DataFile, key: str) -> Sequence[Record]:
    """VQA-CP's files are a list, and VQA's hold that list under `key`."""
    with file.text() as text:
        try:
            content = json.load(text, object_hook=_answer_alone)
        except json.JSONDecodeError as error:
            raise InputError(f"{file} is not whole JSON ({error}). Get it again.") from error
    records = content.get(key) if isinstance(content, dict) else content
    if not isinstance(records, list) or not records:
        raise InputError(f"{file} holds no list of {key}. Give the file as it is published.")
    return records


def _answer_alone(record: dict[str, object]) -> object:
    """Four million small dicts would take gigabytes."""
    return record["answer"] if "answer" in record and "question_id" not in record else record
