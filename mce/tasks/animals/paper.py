"""The paper's protocol (appendices B.4 and C.4), its Table 4, and that table tuned (appendix D)."""

SETTINGS = {
    "channels": 64,
    "batch_size": 512,
    "epochs": 76,
    "optimizer": "sgd",
    "lr": 0.02,
    "momentum": 0.9,
    "schedule": "drop",
    "drop_at": 66 / 76,
    "drop_to": 0.3,
    "precision": "mixed",
}
METHODS: dict[str, dict[str, object]] = {
    "adversary": {"w": 0.3, "adversary_weight": 0.005},
    "pretrained-bias": {"combine": "learned-mixin", "entropy_weight": 0.1, "smooth_bias": True},
}
COLUMNS = ("ood_test_5", "ood_test", "ood_test_20", "id_test")
# There is no row for no-bp, which did not converge.
TABLE_4 = {
    "mce": (80.01, 81.72, 83.84, 90.05),
    "no-ci": (80.97, 82.29, 84.25, 89.83),
    "adversary": (79.16, 81.05, 83.42, 89.91),
    "none": (78.42, 80.53, 83.22, 90.70),
    "pretrained-bias": (87.71, 87.54, 86.93, 78.38),
}
TUNED = {
    "mce": (80.47, 81.85, 83.92, 90.09),
    "no-ci": (81.02, 82.46, 84.51, 89.97),
    "adversary": (80.33, 81.77, 83.79, 89.92),
}
