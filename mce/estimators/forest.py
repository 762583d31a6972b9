"""Holds LightGBM's trees as tensors, so that they are saved and exported as a network is."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

DEPTH, LARGEST, INFINITY = 10, 1e38, torch.tensor(torch.inf)


class Forest(nn.Module):
    """Maps N×D values to N×C logits. All trees take each step down together.

    A node sends an example right if its input is over the node's value. The inputs are the values
    with NaN as the greatest, then with NaN as the least, and then, for each set of categories,
    whether the column is outside it. A leaf has its output as its value, and is both its own
    children.
    """

    roots: Tensor
    targets: Tensor
    inputs: Tensor
    children_of: Tensor
    values: Tensor
    set_columns: Tensor
    outside: Tensor
    intercept: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        for name in Forest.__annotations__:
            self.register_buffer(name, torch.zeros(classes))

    @classmethod
    def of(cls, dumps: Sequence[Mapping[str, Any]], classes: int) -> Self:
        """Average the models that `Booster.dump_model` describes."""
        inputs, children, values = list[int](), list[int](), list[float]()
        width, sets = dumps[0]["max_feature_idx"] + 1, {(0, "0"): 0}

        def add(node: Mapping[str, Any]) -> int:
            number, column = len(inputs), node.get("split_feature", 0)
            inputs.append(0)
            children.extend([number, number])
            values.append(node.get("leaf_value", 0) / len(dumps))
            if node.get("decision_type") == "==":
                inputs[number] = 2 * width + sets.setdefault((column, node["threshold"]), len(sets))
            elif "threshold" in node:  # if training had no NaN, LightGBM reads one as zero
                values[number], was_seen = node["threshold"], node["missing_type"] == "NaN"
                inputs[number] = column + width * (
                    node["default_left"] if was_seen else values[number] >= 0
                )
            if "threshold" in node:
                children[2 * number : 2 * number + 2] = (
                    add(node["left_child"]),
                    add(node["right_child"]),
                )
            return number

        forest, trees = cls(classes), [tree for dump in dumps for tree in dump["tree_info"]]
        forest.roots = torch.tensor([add(tree["tree_structure"]) for tree in trees])
        targets = [tree["tree_index"] % classes if classes > 2 else 1 for tree in trees]
        forest.targets = torch.eye(classes)[targets]
        forest.inputs, forest.children_of = torch.tensor(inputs), torch.tensor(children)
        exact = torch.tensor(values, dtype=torch.float64).clamp(-LARGEST, LARGEST)
        # Rounded down, a threshold parts the single-precision numbers as it did before.
        forest.values = exact.float().where(
            exact.float() <= exact, exact.float().nextafter(-INFINITY)
        )
        members = [list(map(int, text.split("||"))) for _, text in sets]
        forest.set_columns = torch.tensor([column for column, _ in sets])
        forest.outside = torch.ones(len(sets), 2 + max(map(max, members)), dtype=torch.bool)
        for row, codes in zip(forest.outside, members, strict=True):
            row[codes] = False
        return forest

    def forward(self, values: Tensor) -> Tensor:
        codes = values[:, self.set_columns].nan_to_num().clamp(0, self.outside.shape[1] - 1).long()
        outside = self.outside.gather(1, codes.T).T
        inputs = torch.cat(
            [values.nan_to_num(torch.inf), values.nan_to_num(-torch.inf), outside], 1
        )
        at = self.roots.repeat(values.shape[0])
        for _ in range(DEPTH):
            read = inputs.gather(1, self.inputs.index_select(0, at).view(-1, len(self.roots)))
            is_right = read.flatten() > self.values.index_select(0, at)
            at = self.children_of.index_select(0, at + at + is_right)
        return (
            self.values.index_select(0, at).view(-1, len(self.roots)) @ self.targets
            + self.intercept
        )

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Take the saved trees' sizes."""
        for name, _ in list(self.named_buffers()):
            setattr(self, name, state.get(prefix + name, getattr(self, name)).clone())
        super()._load_from_state_dict(state, prefix, *rest)
