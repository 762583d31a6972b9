"""A small VQA-CP in the published formats."""

import base64
import json

import numpy as np

KINDS = [
    ("is the", "yes/no", ["yes", "no"]),
    ("how many", "number", ["1", "two", "3", "4", "5"]),
    ("what color is the", "other", ["red", "Blue", "green", "the black", "white", "tan", "grey"]),
]
IMAGES = 12


def features_of(image):
    return np.random.RandomState(image).rand(3, 8).astype(np.float32)


def feature_row(image, original=False):
    boxes = np.tile(np.float32([64, 48, 320, 480]), (3, 1))
    packed = [base64.b64encode(part).decode() for part in (boxes, features_of(image))]
    ours = [f"COCO_train2014_{image:012}", "480", "640", *["AAAA"] * 4]
    return "\t".join([*([str(image), "640", "480"] if original else ours), "3", *packed]) + "\r\n"


def write_vqa(folder, v2=False):
    for number, (part, coco) in enumerate([("train", "train2014"), ("test", "val2014")]):
        records = {"questions": [], "annotations": []}
        for index in range(300):
            kind, answer_type, answers = KINDS[index % 3]
            given = [answers[index // 3 % len(answers)]] * 8 + [answers[0], "unsure"]
            ids = {"question_id": 1000 * number + index, "image_id": index % IMAGES}
            records["questions"].append(ids | {"question": f"{kind} thing {index % 7}?"})
            records["annotations"].append(
                ids
                | {"question_type": kind, "answer_type": answer_type, "coco_split": coco}
                | {"answers": [{"answer": a, "answer_id": i} for i, a in enumerate(given)]}
            )
        for kind, found in records.items():
            prefix = "v2_OpenEnded" if kind == "questions" else "v2"
            name = f"{prefix}_mscoco_{coco}_{kind}" if v2 else f"vqacp_v2_{part}_{kind}"
            (folder / f"{name}.json").write_text(json.dumps({kind: found} if v2 else found))
        lines = [feature_row(image, original=v2) for image in range(number, IMAGES, 2)]
        (folder / f"{coco}_obj36.tsv").write_text("".join(lines))
    return folder
