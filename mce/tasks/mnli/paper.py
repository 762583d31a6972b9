"""The paper's protocol (appendices B.3 and C.3) and its Table 3."""

TRAINING_PAIRS = 392_702
SETTINGS = {
    "encoder": "bert-base-uncased",
    "max_tokens": 128,
    "batch_size": 256,
    "epochs": 3,
    "optimizer": "adamw",
    "lr": 5e-5,
    "low_lr": 1e-3,
    "adam_epsilon": 1e-6,
    "weight_decay": 0.01,
    "decay_biases": False,
    "clip_norm": 1.0,
    "warmup": 0.1,
    "schedule": "linear",
    "precision": "mixed",
}
METHODS: dict[str, dict[str, object]] = {
    "adversary": {"w": 0.3, "adversary_weight": 0.16},
    "pretrained-bias": {"combine": "learned-mixin", "entropy_weight": 0.1},
}
COLUMNS = ("ood_test", "hans", "id_test")
# Tuning changed none of these (appendix D.3).
TABLE_3 = {
    "mce": (77.58, 64.43, 83.28),
    "no-ci": (77.24, 64.25, 83.38),
    "no-bp": (76.44, 62.18, 83.88),
    "adversary": (77.10, 63.03, 83.35),
    "none": (75.62, 61.04, 84.28),
    "pretrained-bias": (79.78, 62.23, 76.90),
}
