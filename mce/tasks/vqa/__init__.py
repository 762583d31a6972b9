"""Visual question answering under changed priors (section 4.2)."""

from mce.tasks.vqa.task import VQA

TASKS = {"vqa-cp": VQA}
