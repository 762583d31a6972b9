"""Users' own images, text and tables."""

from mce.tasks.own.image import IMAGE
from mce.tasks.own.table import TABLE
from mce.tasks.own.text import TEXT

TASKS = {"image": IMAGE, "text": TEXT, "table": TABLE}
