"""Provides `mce.MCEHead`: the loss and the classifier for prediction, for one's own loop."""

import warnings
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from mce.core.classifier import apply_classifier
from mce.core.likelihood import SOFTMAX
from mce.core.loss import MCELoss, ensemble_loss
from mce.errors import InputError
from mce.methods.mce import MCE, MCEConfig
from mce.training.labels import IGNORED
from mce.training.logits import require_logits
from mce.training.rows import (
    Rows,
    of_all_workers,
    ready_to_solve,
    with_float64_support,
    without_ignored,
)

SMALL_BATCH = 64
# The classifiers are fitted on the latest tenth of the training: older logits are of other models.
RECENT_PART = 10
FEWEST_EXAMPLES, FEWEST_OF_A_CLASS = 256, 25
# The shift of a class that no remembered example has. Its optimum is −∞.
ABSENT = -1e4


class MCEHead(nn.Module):
    """Computes the MCE loss in your own training loop, and predicts afterwards.

        loss = head(high_logits, low_logits, labels)    as `MCELoss`; logits N×C, labels N
        head.predict(high_logits) = softmax(x + xW + b + log p),   x = log_softmax(high_logits)

    Like batch norm, it uses the batch while training and what it has kept otherwise. A training
    call solves for (W, b) on the batch, and remembers the logits. In evaluation mode or without
    gradients, a call changes nothing and uses the (W, b) that fit the latest training examples,
    at most `fit_examples` of them. So does `predict`. The `state_dict` holds all this.

    `alpha` and `diagonal` default to the paper's 0.002 and False, and above 20 classes to 0.5 and
    True. Examples labelled −100 are ignored. Given `log_prior` and no `weights`, each class is
    weighted by its prior over its share of the batch. Without `log_prior`, the prior comes from the
    latest labels. Under `torch.distributed` a training call solves on all processes' examples, so
    all must make it; DDP then gives the gradient of one process.

    >>> import torch, mce
    >>> head, labels = mce.MCEHead(num_classes=2), torch.arange(64) % 2
    >>> high = torch.eye(2)[1 - labels].requires_grad_()  # its argmax is always wrong
    >>> head(high, torch.zeros(64, 2), labels).backward()
    >>> head.predict(high[:4]).argmax(1).tolist()
    [0, 1, 0, 1]
    """

    # Every buffer is float32, which all devices can hold and weight averaging can average.
    log_prior: Tensor
    has_prior: Tensor
    classifiers: Tensor
    recent_labels: Tensor
    # How many examples training has seen, now and when `classifiers` were fitted to the latest.
    seen: Tensor
    fitted_at: Tensor
    # The number of training calls in binary. A fraction here shows that the buffers were averaged.
    call_bits: Tensor

    def __init__(
        self,
        num_classes: int,
        w: float = 0.2,
        alpha: float | None = None,
        log_prior: Tensor | Sequence[float] | None = None,
        *,
        likelihood: str = "softmax",
        diagonal: bool | None = None,
        fit_examples: int = 4096,
    ) -> None:
        super().__init__()
        given = {"w": w, "alpha": alpha, "diagonal": diagonal}
        self._given = MCEConfig.parse({k: v for k, v in given.items() if v is not None})
        config = self._given.with_defaults(MCE.suited_defaults(num_classes, likelihood))
        with torch.device("cpu"):  # transformers builds a model on a device that holds no numbers
            prior = None if log_prior is None else torch.as_tensor(log_prior).cpu()
            self.criterion = MCELoss(
                num_classes, w, config.alpha, prior, likelihood=likelihood, diagonal=config.diagonal
            )
            shape = self.criterion.identity_classifiers().shape
        if fit_examples < 2:
            raise InputError(f"fit_examples must be 2 or more, not {fit_examples}. Try 4096.")
        self.likelihood, self.fit_examples = self.criterion.likelihood, fit_examples
        self._initial_prior, self._has_prior = self.criterion.log_prior.float(), prior is not None

        scores, numbers = (fit_examples, num_classes), (fit_examples,)
        shapes = {"log_prior": (num_classes,), "has_prior": (), "classifiers": shape}
        shapes |= {"seen": (), "fitted_at": (), "recent_high": scores, "recent_low": scores}
        shapes |= {"recent_labels": numbers if self.likelihood is SOFTMAX else scores}
        for name, size in (shapes | {"recent_weights": numbers, "call_bits": (32,)}).items():
            self.register_buffer(name, torch.zeros(size, dtype=torch.float32), name != "call_bits")
        self.reset_parameters()
        self.register_state_dict_pre_hook(_fit_before_saving)
        self.register_load_state_dict_pre_hook(_prepare_to_load)
        self._built_empty = self.seen.is_meta

    def reset_parameters(self) -> None:
        """Forget all training."""
        for buffer in self.buffers():
            buffer.zero_()
        self.has_prior.fill_(self._has_prior)
        self.log_prior.copy_(self._initial_prior)
        self._calls = 0

    @torch.compiler.disable  # the solve's control flow depends on the data
    def forward(
        self, high_logits: Tensor, low_logits: Tensor, labels: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        self._repair_buffers()
        self.criterion.check_shapes(high_logits, low_logits, labels, weights)
        given = labels.new_ones(len(labels)) if weights is None else weights
        rows = ready_to_solve(Rows(high_logits, low_logits, labels, given))
        learning = self.training and torch.is_grad_enabled()
        rows = without_ignored(of_all_workers(rows) if learning else rows)
        if not len(rows.labels):  # zero, with a gradient of zero
            return (rows.high.sum() + rows.low.sum()).float().to(high_logits.device)
        self.criterion.check_values(*rows)
        if not learning:
            return self._evaluation_loss(rows).to(high_logits.device)

        self.to(high_logits.device)
        if not self.seen:
            self._check_first_batch(high_logits, low_logits, len(rows.labels))
        self._remember(rows)
        if not self.has_prior:
            self.log_prior.copy_(self._estimated_prior().float())
        self.criterion.log_prior = with_float64_support(self.log_prior).double()
        loss: Tensor = self.criterion(*(self._with_prior(rows) if weights is None else rows))
        # `refit` replaces these. Weight averaging averages them, along with the models.
        for classifier, solved in zip(self.classifiers, self.criterion.warm_starts, strict=True):
            assert solved is not None
            classifier.copy_(solved.float())
        return loss.to(high_logits.device)

    def predict(self, high_logits: Tensor) -> Tensor:
        """Return the high-capacity model's probabilities, N×C. The other model is not needed."""
        if high_logits.shape[1:] != self.log_prior.shape:
            raise InputError(
                f"high_logits must have shape (examples, {len(self.log_prior)}), "
                f"not {tuple(high_logits.shape)}."
            )
        if not torch.compiler.is_exporting():  # then `eval` has fitted it
            self.refit()
            if not self.seen:
                _warn("This head has seen no training batch. Train it, or load its state_dict.")
        scores = self._classified(with_float64_support(high_logits), 0)
        probabilities = self.likelihood.probabilities(scores + self.log_prior.to(scores.device))
        precision = torch.promote_types(high_logits.dtype, torch.float32)
        return probabilities.to(precision).to(high_logits.device)

    @torch.compiler.disable
    @torch.no_grad()
    def refit(self) -> None:
        """Bring `classifiers` up to date. `eval`, `predict` and `state_dict` do so themselves."""
        self._repair_buffers()
        if self.seen.is_meta or self.fitted_at == self.seen:
            return
        fewest = max(FEWEST_EXAMPLES, FEWEST_OF_A_CLASS * len(self.log_prior))
        recent = self._latest(max(fewest, int(self.seen) // RECENT_PART))
        high, low, labels, weights = self._with_prior(recent)
        self.criterion.log_prior = with_float64_support(self.log_prior).double()
        with torch.autocast(high.device.type, enabled=False):
            for classifier, logits in zip(self.classifiers, (high, low), strict=True):
                fit = self.criterion.fit_one(logits, labels, weights / weights.sum())
                if self.likelihood is SOFTMAX:
                    fit.params[-1, ~fit.present] = ABSENT
                classifier.copy_(fit.params.float())
        self.fitted_at.copy_(self.seen)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self.refit()
        return super().train(mode)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Keep `half()` and `to(dtype)` on a model that holds the head from rounding its state."""

        def same_type(tensor: Tensor) -> Tensor:
            changed = fn(tensor)
            return changed if changed.dtype == tensor.dtype else tensor.to(changed.device)

        super()._apply(same_type, recurse)
        return self

    def _repair_buffers(self) -> None:
        """Undo what `from_pretrained` and weight averaging do to the buffers."""
        if self.seen.is_meta:
            return
        if self._built_empty:  # buffers that the checkpoint lacks hold arbitrary numbers
            self._built_empty = False
            self.call_bits.zero_()
            if not getattr(self.seen, "_is_hf_initialized", False):
                self.reset_parameters()
        if self.call_bits.frac().any():
            # An average of remembered examples means nothing, so the averaged classifiers stand.
            self.recent_labels.fill_(IGNORED)
            self.fitted_at.copy_(self.seen)

    def _memory(self) -> Rows:
        return Rows(*(self.get_buffer(f"recent_{name}") for name in Rows._fields))

    def _latest(self, count: int) -> Rows:
        """Return up to `count` of the remembered examples."""
        seen = int(self.seen)
        places = torch.arange(seen - min(count, seen, self.fit_examples), seen) % self.fit_examples
        return without_ignored(ready_to_solve(Rows(*(part[places] for part in self._memory()))))

    def _remember(self, rows: Rows) -> None:
        """Write the newest examples over the oldest."""
        size = self.fit_examples
        end, count = int(self.seen) + len(rows.labels), min(len(rows.labels), size)
        places = torch.arange(end - count, end) % size
        for memory, part in zip(self._memory(), rows, strict=True):
            memory[places] = part[-count:].detach().float().to(memory.device)
        # From here on only the place in the memory matters, and float32 stays exact.
        self.seen.fill_(min(end, RECENT_PART * size + end % size))
        self.fitted_at.fill_(-1)
        self._calls += 1
        self.call_bits.copy_((self._calls >> torch.arange(len(self.call_bits))) & 1)

    def _estimated_prior(self) -> Tensor:
        """Estimate the log prior from the latest labels. Classes that may be equal count as so."""
        _, _, labels, weights = self._latest(self.fit_examples)
        weights = weights / weights.mean()
        if self.likelihood is not SOFTMAX:
            return (weights @ labels.double() / len(labels)).logit(0.1 / len(labels))
        counts = weights.new_zeros(len(self.log_prior)).index_add(0, labels, weights)
        even = len(labels) / len(counts)
        unequal = (counts - even).abs().max() > 4 * even**0.5 + 2
        return (counts.clamp(min=0.5).log() * unequal).log_softmax(0)

    def _with_prior(self, rows: Rows) -> Rows:
        """Weight the rows so that each class that is present has its share of a given prior."""
        if not self.has_prior or self.likelihood is not SOFTMAX:
            return rows
        members = nn.functional.one_hot(rows.labels, len(self.log_prior))
        totals = (members * rows.weights[:, None]).sum(0)
        prior = self.log_prior.to(totals.device).exp()
        return rows._replace(weights=rows.weights * (prior / totals)[rows.labels])

    def _classified(self, logits: Tensor, model: int) -> Tensor:
        classifier = self.classifiers[model].to(logits.device).double()
        return apply_classifier(logits, classifier, self.likelihood)

    def _evaluation_loss(self, rows: Rows) -> Tensor:
        self.refit()
        high, low = self._classified(rows.high, 0), self._classified(rows.low, 1)
        prior, w = self.log_prior.to(high.device), self.criterion.w
        loss = ensemble_loss(high, low, prior, rows.labels, rows.weights, w, self.likelihood)
        return loss.to(torch.promote_types(rows.high.dtype, torch.float32))

    def _check_first_batch(self, high: Tensor, low: Tensor, size: int) -> None:
        require_logits(high, "high-capacity")
        require_logits(low, "low-capacity")
        if size < SMALL_BATCH:
            _warn(
                f"A batch of {size} is too small for MCE: its inner classifier can fit so few "
                "examples alone, and leaves the models little to learn. Use 256 or more."
            )
        config = MCEConfig.parse({"alpha": self.criterion.alpha})
        for caution in MCE.cautions(config, len(self.log_prior), self.likelihood.name):
            _warn(caution)


def _warn(text: str) -> None:
    warnings.warn(text, RuntimeWarning, stacklevel=2)


def _fit_before_saving(head: MCEHead, prefix: str, keep_vars: bool) -> None:
    head.refit()


def _prepare_to_load(head: MCEHead, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Follow a state that was trained with a full W, unless `diagonal` was asked for."""
    saved, classes = state.get(f"{prefix}classifiers"), len(head.log_prior)
    if saved is None:
        return
    head._built_empty = False
    head.call_bits = torch.zeros_like(head.call_bits, device="cpu" if head.seen.is_meta else None)
    full = saved.shape == (2, classes + 1, classes)
    if full and head.criterion.diagonal and not head._given.diagonal:
        head.criterion.alpha, head.criterion.diagonal = head._given.alpha, False
        head.criterion.warm_starts = [None, None]
        head.classifiers = head.classifiers.new_zeros(saved.shape)
