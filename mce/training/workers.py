"""Communicates between data-parallel workers. With one worker, every call is trivial."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")
BUCKET_ELEMENTS = 2**24


class Workers:
    """Wraps the default process group, if `torch.distributed` has been started."""

    def __init__(self) -> None:
        started = dist.is_available() and dist.is_initialized()
        self.rank = dist.get_rank() if started else 0
        self.count = dist.get_world_size() if started else 1

    def gather_rows(self, local: Tensor, start: int, total: int) -> Tensor:
        """Gather all workers' rows, given where ours start. Shards may differ in size."""
        if self.count == 1:
            return local
        whole = local.new_zeros(total, *local.shape[1:])
        whole[start : start + len(local)] = local
        dist.all_reduce(whole)
        return whole

    def gather(self, value: T) -> list[T]:
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def any(self, flag: bool, device: torch.device) -> bool:
        """Say whether the flag is set on any worker."""
        if self.count == 1:
            return flag
        votes = torch.tensor(int(flag), device=device)
        dist.all_reduce(votes)
        return bool(votes)

    def from_first(self, value: T) -> T:
        box = [value]
        if self.count > 1:
            dist.broadcast_object_list(box, src=0)
        return box[0]

    def copy_first(self, module: nn.Module) -> None:
        """Give every worker the first one's parameters and buffers."""
        if self.count > 1:
            for tensor in (*module.parameters(), *module.buffers()):
                shared = tensor.detach().contiguous()
                dist.broadcast(shared, src=0)
                tensor.detach().copy_(shared)

    def sum_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """Sum over workers. A parameter that no worker used keeps no gradient."""
        if self.count == 1 or not parameters:
            return
        used = torch.tensor([p.grad is not None for p in parameters], device=parameters[0].device)
        used = used.int()
        dist.all_reduce(used)
        for parameter, anywhere in zip(parameters, used.tolist(), strict=True):
            if anywhere and parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            elif parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = parameter.grad.to_dense()
        self._sum(p.grad for p in parameters if p.grad is not None)

    def average_statistics(self, module: nn.Module) -> None:
        """Keep the running statistics of unsynchronised normalisation layers equal."""
        if self.count > 1:
            statistics = [
                buffer
                for layer in module.modules()
                if isinstance(layer, nn.modules.batchnorm._NormBase)
                and layer.training
                and not isinstance(layer, nn.SyncBatchNorm)
                for buffer in layer.buffers()
                if buffer.is_floating_point()
            ]
            self._sum(buffer.div_(self.count) for buffer in statistics)

    def _sum(self, tensors: Iterable[Tensor]) -> None:
        buckets: list[list[Tensor]] = []
        space_left = 0
        for tensor in tensors:
            if space_left <= 0:
                buckets.append([])
                space_left = BUCKET_ELEMENTS
            buckets[-1].append(tensor)
            space_left -= tensor.numel()
        for bucket in buckets:
            flat = torch.cat([tensor.flatten() for tensor in bucket])
            dist.all_reduce(flat)
            for tensor, part in zip(bucket, flat.split([t.numel() for t in bucket]), strict=True):
                tensor.copy_(part.view(tensor.shape))
