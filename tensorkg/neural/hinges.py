"""The sums of `engines.cpu.hinges` for autograd, which would itself hold every pair's terms."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tensorkg.engines.cpu.hinges import active_sums, hinge_sums, own_hinge_sums, own_slopes
from tensorkg.engines.pytorch.device import Device


def shared_hinges(queries: Tensor, answers: Tensor, weights: Tensor, device: Device) -> Tensor:
    if len(answers) > 1:
        return torch.stack([_Shared.apply(*run, weights, device) for run in zip(queries, answers)])
    sums = _Shared.apply(queries.flatten(0, 1), answers.squeeze(0), weights, device)
    return sums.unflatten(0, queries.shape[:2])


def own_hinges(queries: Tensor, answers: Tensor, weights: Tensor, device: Device) -> Tensor:
    if not device.is_host:
        return (queries.unsqueeze(2) + answers).relu_() @ weights
    sums = _Own.apply(queries.flatten(0, 1), answers.flatten(0, 1), weights)
    return sums.view(answers.shape[:3])


class _Own(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(a, b, weights)
        own_hinge_sums(*_arrays(a, b, weights, out := a.new_empty(b.shape[:2])))
        return out

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, ...]:
        gradients = tuple(x.new_empty(x.shape) for x in context.saved_tensors)
        own_slopes(*_arrays(*context.saved_tensors, slopes, *gradients))
        return gradients


class _Shared(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor, weights: Tensor, device: Device) -> Tensor:
        context.save_for_backward(a, b, weights)
        context.device, out = device, device.empty(len(a), len(b))
        if device.is_host:
            hinge_sums(*_arrays(a, b, weights, out))
        else:
            for span in device.spans(len(a), b.numel()):
                out[span] = (a[span, None] + b).relu_() @ weights
        return out

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        (a, b, weights), device = context.saved_tensors, context.device
        of_a, of_b = _active(a, b, slopes, device), _active(b, a, slopes.T, device)
        of_weights = (a * of_a).sum(0) + (b * of_b).sum(0) if context.needs_input_grad[2] else None
        return of_a.mul_(weights), of_b.mul_(weights), of_weights, None


def _active(a: Tensor, b: Tensor, slopes: Tensor, device: Device) -> Tensor:
    out = device.empty(*a.shape)
    if device.is_host:
        active_sums(*_arrays(a, b, slopes, out))
    else:
        for span in device.spans(len(a), b.numel()):
            out[span] = (slopes[span, None] @ (a[span, None] + b).gt_(0))[:, 0]
    return out


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
