"""The paper's protocol (appendices B.2 and C.2), its Table 2, and that table tuned (appendix D)."""

SETTINGS = {
    "lxmert": "unc-nlp/lxmert-base-uncased",
    "batch_size": 512,
    "epochs": 3,
    "precision": "mixed",
    "prune": "rule",
    # LXMERT's own settings for VQA, which the paper keeps.
    "optimizer": "adamw",
    "lr": 5e-5,
    "adam_epsilon": 1e-6,
    "weight_decay": 0.01,
    "clip_norm": 5.0,
    "warmup": 0.1,
    "schedule": "linear",
}
METHODS: dict[str, dict[str, object]] = {
    "adversary": {"w": 0.2, "adversary_weight": 0.007},
    "pretrained-bias": {"combine": "learned-mixin", "entropy_weight": 0.24},
}
COLUMNS = ("ood_test", "id_test", "ood_test/unpruned_accuracy", "id_test/unpruned_accuracy")
TABLE_2 = {
    "mce": (68.44, 74.03, 66.10, 72.72),
    "no-ci": (59.10, 67.56, 37.32, 49.28),
    "no-bp": (61.64, 67.99, 47.55, 55.54),
    "adversary": (66.08, 72.17, 26.16, 37.47),
    "none": (57.65, 76.95),
    "pretrained-bias": (70.32, 70.78),
}
TUNED = {
    "mce": TABLE_2["mce"],
    "no-ci": (65.40, 74.38, 55.77, 66.01),
    "no-bp": (63.65, 70.76, 52.43, 60.82),
    "adversary": TABLE_2["adversary"],
}
