"""A study in Weights & Biases.

The study's process says what W&B should show (`view`, `describe`). W&B's client runs in a process
of its own (`sender`), because some of its calls wait without limit and only a process can be ended.
That process loads no torch, so its modules import nothing from `mce.study`.
"""
