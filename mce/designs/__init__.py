"""One file for each kind of study.

Each imports the planner only when it plans, as that loads torch.
"""
