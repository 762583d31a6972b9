"""Lists the figures of Clark, Yatskar and Zettlemoyer (2020), for Background, Patch and Split."""

VARIANTS = ("background", "patch", "split")

# Table 1: accuracy in percent, out of domain and in domain, over 100 seeds.
TABLE_1 = {
    "mce": ((81.21, 93.92), (74.34, 86.70), (92.36, 93.69)),
    "no-ci": ((78.75, 94.95), (69.40, 85.53), (91.29, 93.94)),
    "no-bp": ((78.39, 94.34), (71.93, 86.67), (92.35, 93.78)),
    "adversary": ((80.57, 93.37), (70.31, 82.78), (91.24, 93.43)),
    "none": ((67.76, 95.46), (58.53, 90.34), (88.77, 94.72)),
    "pretrained-bias": ((84.59, 91.17), (72.96, 79.72), (91.27, 91.61)),
}

# Appendix D.1: the same, with each method tuned out of domain.
TUNED = {
    "mce": ((82.14, 93.99), (75.22, 87.57), (93.06, 94.01)),
    "no-ci": ((78.83, 94.92), (70.25, 82.19), (91.47, 93.86)),
    "no-bp": ((80.13, 93.93), (71.93, 86.67), (92.52, 93.89)),
    "adversary": ((80.57, 93.37), (70.31, 82.78), (91.21, 93.56)),
}

# Appendix D.1: the adversary's tuned w and adversary weight.
ADVERSARY = ((0.05, 0.08), (0.7, 0.01), (0.02, 0.01))
