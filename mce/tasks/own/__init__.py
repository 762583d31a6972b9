"""Users' own images, text and tables."""

from mce.tasks.own.image import ImageTask
from mce.tasks.own.table import TableTask
from mce.tasks.own.text import TextTask

TASKS = {"image": ImageTask(), "text": TextTask(), "table": TableTask()}
