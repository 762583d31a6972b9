"""`mce.MCEHead`: the loss and the classifier for prediction, for one's own training loop."""

import warnings
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from mce.core.classifier import apply_classifier
from mce.core.likelihood import SOFTMAX
from mce.core.loss import MCELoss, ensemble_loss, many_classes_advice
from mce.errors import InputError
from mce.training.rows import Rows, of_all_workers, without_ignored

SMALL_BATCH = 64
# The classifiers are fitted on this share of the training so far: older logits are of other models.
RECENT_SHARE = 0.1
FEWEST_EXAMPLES, FEWEST_OF_A_CLASS = 256, 25
# The shift of a class that no remembered example has. Its optimum is −∞.
ABSENT = -1e4


class MCEHead(nn.Module):
    """The whole method as one module: call it for the loss, and `predict` with it afterwards.

        loss = head(high_logits, low_logits, labels)    as `MCELoss`; logits N×C, labels N
        head.predict(high_logits) = softmax(x + xW + b + log p),   x = log_softmax(high_logits)

    Like batch norm, it uses the batch while training and what it has kept otherwise. A training
    call solves for (W, b) on the batch, and remembers the logits. In evaluation mode or without
    gradients, a call changes nothing and uses the (W, b) that fit the latest training examples,
    at most `fit_examples` of them. So does `predict`. The `state_dict` holds all this.

    Examples labelled −100 are ignored. Given `log_prior` and no `weights`, each class is weighted
    by its prior over its share of the batch. Under `torch.distributed` a training call solves on
    all processes' examples, so all must make it; DDP then gives the gradient of one process.

    >>> import torch, mce
    >>> head, labels = mce.MCEHead(num_classes=2), torch.arange(64) % 2
    >>> high = torch.eye(2)[1 - labels].requires_grad_()  # its argmax is always wrong
    >>> head(high, torch.zeros(64, 2), labels).backward()
    >>> head.predict(high[:4]).argmax(1).tolist()
    [0, 1, 0, 1]
    """

    log_prior: Tensor
    has_prior: Tensor
    classifiers: Tensor
    # How many examples training has seen, now and when `classifiers` were fitted.
    seen: Tensor
    fitted_at: Tensor

    def __init__(
        self,
        num_classes: int,
        w: float = 0.2,
        alpha: float = 0.002,
        log_prior: Tensor | Sequence[float] | None = None,
        *,
        likelihood: str = "softmax",
        diagonal: bool = False,
        fit_examples: int = 4096,
    ) -> None:
        super().__init__()
        with torch.device("cpu"):  # transformers builds a model on a device that holds no numbers
            log_prior = None if log_prior is None else torch.as_tensor(log_prior)
            self.criterion = MCELoss(
                num_classes, w, alpha, log_prior, likelihood=likelihood, diagonal=diagonal
            )
        if fit_examples < 2:
            raise InputError(f"fit_examples must be 2 or more, not {fit_examples}. Try 4096.")
        self.likelihood, self.fit_examples = self.criterion.likelihood, fit_examples
        self.register_buffer("log_prior", self.criterion.log_prior.clone())
        self.register_buffer("has_prior", torch.tensor(log_prior is not None))
        self.register_buffer("classifiers", self.criterion.identity_classifiers())
        self.register_buffer("seen", torch.tensor(0))
        self.register_buffer("fitted_at", torch.tensor(0))
        scores = torch.zeros(fit_examples, num_classes, dtype=torch.float32)
        labels = torch.zeros(fit_examples, dtype=torch.long)
        memory = Rows(scores, scores, labels if likelihood == "softmax" else scores, scores[:, 0])
        for name, part in memory._asdict().items():
            self.register_buffer(f"recent_{name}", part.clone())
        self.register_state_dict_pre_hook(_fit_before_saving)
        self.register_load_state_dict_post_hook(_note_loading)
        self._given_prior = None if log_prior is None else self.criterion.log_prior
        self._built_empty = self.seen.is_meta

    def reset_parameters(self) -> None:
        """Forget all training."""
        for buffer in self.buffers():
            buffer.zero_()
        prior = self._given_prior
        self.has_prior.fill_(prior is not None)
        self.log_prior.copy_(self.likelihood.normalise(self.log_prior[None])[0])
        if prior is not None:
            self.log_prior.copy_(prior)

    @torch.compiler.disable  # the solve's control flow depends on the data
    def forward(
        self, high_logits: Tensor, low_logits: Tensor, labels: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        self._fill_if_empty()
        self.criterion.check_shapes(high_logits, low_logits, labels, weights)
        given = labels.new_ones(len(labels)) if weights is None else weights
        labels = labels.long() if labels.ndim == 1 else labels
        rows = Rows(high_logits, low_logits, labels, given.double())
        learning = self.training and torch.is_grad_enabled()
        rows = without_ignored(of_all_workers(rows) if learning else rows)
        if not len(rows.labels):
            return (rows.high.sum() + rows.low.sum()).float()  # zero, with a gradient of zero
        self.criterion.check_values(*rows)
        if not learning:
            return self._evaluation_loss(rows)

        self.to(high_logits.device)
        if not self.seen:
            self._warn_of_first_batch(rows)
        self.criterion.log_prior = self.log_prior  # which `load_state_dict` may have changed
        balanced = self._with_prior(rows) if weights is None else rows
        loss: Tensor = self.criterion(*balanced)
        self._remember(rows)
        return loss

    def predict(self, high_logits: Tensor) -> Tensor:
        """The high-capacity model's probabilities, N×C. The low-capacity model is not needed."""
        if high_logits.shape[1:] != self.log_prior.shape:
            raise InputError(
                f"high_logits must have shape (examples, {len(self.log_prior)}), "
                f"not {tuple(high_logits.shape)}."
            )
        if not torch.compiler.is_exporting():  # then `eval` has fitted it
            self.refit()
            if not self.seen:
                _warn("This head has seen no training batch. Train it, or load its state_dict.")
        scores = self._classified(high_logits, 0) + self.log_prior.to(high_logits.device)
        precision = torch.promote_types(high_logits.dtype, torch.float32)
        return self.likelihood.probabilities(scores).to(precision)

    @torch.compiler.disable
    @torch.no_grad()
    def refit(self) -> None:
        """Bring `classifiers` up to date. `eval`, `predict` and `state_dict` do so themselves."""
        self._fill_if_empty()
        if self.seen.is_meta or self.fitted_at == self.seen:
            return
        seen = int(self.seen)
        fewest = max(FEWEST_EXAMPLES, FEWEST_OF_A_CLASS * len(self.log_prior))
        count = min(seen, self.fit_examples, max(fewest, int(RECENT_SHARE * seen)))
        places = torch.arange(seen - count, seen) % self.fit_examples
        high, low, labels, weights = self._with_prior(Rows(*(m[places] for m in self._memory())))
        weights = weights.double() / weights.double().sum()
        self.criterion.log_prior = self.log_prior
        with torch.autocast(high.device.type, enabled=False):
            for classifier, logits in zip(self.classifiers, (high, low), strict=True):
                fit = self.criterion.fit_one(logits, labels, weights)
                classifier.copy_(fit.params)
                if self.likelihood is SOFTMAX:
                    classifier[-1, ~fit.present] = ABSENT
        self.fitted_at.copy_(self.seen)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self.refit()
        return super().train(mode)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`half()` and `to(dtype)` on a model that holds the head must not round its state."""

        def same_type(tensor: Tensor) -> Tensor:
            changed = fn(tensor)
            return changed if changed.dtype == tensor.dtype else tensor.to(changed.device)

        super()._apply(same_type, recurse)
        return self

    def _fill_if_empty(self) -> None:
        """`from_pretrained` leaves arbitrary numbers in the buffers that its checkpoint lacks."""
        if self._built_empty and not self.seen.is_meta:
            self._built_empty = False
            if not getattr(self.seen, "_is_hf_initialized", False):
                self.reset_parameters()

    def _memory(self) -> Rows:
        return Rows(*(self.get_buffer(f"recent_{name}") for name in Rows._fields))

    def _remember(self, rows: Rows) -> None:
        """The newest examples overwrite the oldest."""
        self.seen += len(rows.labels)
        end, count = int(self.seen), min(len(rows.labels), self.fit_examples)
        places = torch.arange(end - count, end) % self.fit_examples
        for memory, part in zip(self._memory(), rows, strict=True):
            memory[places] = part[-count:].detach().to(memory)

    def _with_prior(self, rows: Rows) -> Rows:
        """Weighted so that each class that is present has its prior's share."""
        if not self.has_prior or self.likelihood is not SOFTMAX:
            return rows
        members = nn.functional.one_hot(rows.labels, len(self.log_prior))
        totals = (members * rows.weights[:, None]).sum(0)
        return rows._replace(weights=rows.weights * (self.log_prior.exp() / totals)[rows.labels])

    def _classified(self, logits: Tensor, model: int) -> Tensor:
        return apply_classifier(logits, self.classifiers[model].to(logits.device), self.likelihood)

    def _evaluation_loss(self, rows: Rows) -> Tensor:
        self.refit()
        high, low = self._classified(rows.high, 0), self._classified(rows.low, 1)
        w = self.criterion.w
        loss = ensemble_loss(
            high, low, self.log_prior, rows.labels, rows.weights, w, self.likelihood
        )
        return loss.to(torch.promote_types(rows.high.dtype, torch.float32))

    def _warn_of_first_batch(self, rows: Rows) -> None:
        size, classes = len(rows.labels), len(self.log_prior)
        if size < SMALL_BATCH:
            _warn(
                f"A batch of {size} is too small for MCE: its inner classifier can fit so few "
                "examples alone, and leaves the models little to learn. Use 256 or more."
            )
        if self.likelihood is not SOFTMAX:
            return
        advice = many_classes_advice(self.criterion.alpha, classes)
        if advice:
            _warn(advice)
        counts, even = rows.labels.bincount(minlength=classes), size / classes
        if not self.has_prior and (counts - even).abs().max() > 4 * even**0.5 + 2:
            _warn(
                "The classes are unequal, and the head takes them to be equal. "
                "Pass MCEHead(..., log_prior=sampler.log_prior)."
            )


def _warn(text: str) -> None:
    warnings.warn(text, RuntimeWarning, stacklevel=2)


def _fit_before_saving(head: MCEHead, prefix: str, keep_vars: bool) -> None:
    head.refit()


def _note_loading(head: MCEHead, incompatible_keys: object) -> None:
    head._built_empty = False
