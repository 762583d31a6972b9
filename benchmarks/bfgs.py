"""The published approach, as a baseline: SciPy's BFGS, and an explicit inverse of the Hessian."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import optimize
from threadpoolctl import threadpool_limits
from torch import Tensor


class BFGSLoss:
    def __init__(self, classes: int, w: float = 0.2, alpha: float = 0.002) -> None:
        self.classes, self.w, self.alpha = classes, w, alpha
        threadpool_limits(1)  # or NumPy's idle threads would spin, and count as this one's time
        self.starts = [np.full((classes + 1) * classes, 0.01)] * 2

    def __call__(self, high: Tensor, low: Tensor, labels: Tensor) -> Tensor:
        labels = labels.cpu()
        f_high, f_low = (self._head(i, x.cpu(), labels) for i, x in enumerate((high, low)))
        return F.cross_entropy(f_high + f_low, labels) + self.w * F.cross_entropy(f_low, labels)

    def _head(self, index: int, logits: Tensor, labels: Tensor) -> Tensor:
        x, classes = logits.double().log_softmax(1), self.classes

        def classified(theta: Tensor, x: Tensor) -> Tensor:
            return x + x @ theta[:-classes].view(classes, classes) + theta[-classes:]

        def objective(theta: Tensor, x: Tensor = x.detach()) -> Tensor:  # noqa: B008
            data = F.cross_entropy(classified(theta, x), labels)
            penalised: Tensor = data + self.alpha * theta[:-classes].norm()
            return penalised

        def with_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
            theta = torch.tensor(values, requires_grad=True)
            value = objective(theta)
            return value.item(), torch.autograd.grad(value, theta)[0].numpy()

        found = optimize.minimize(with_gradient, self.starts[index], jac=True, method="BFGS")
        self.starts[index], theta = found.x, torch.tensor(found.x, requires_grad=True)
        inverse = torch.linalg.pinv(torch.autograd.functional.hessian(objective, theta), rtol=1e-10)
        (slope,) = torch.autograd.grad(objective(theta, x), theta, create_graph=True)
        return classified(theta.detach() - inverse @ (slope - slope.detach()), x)
