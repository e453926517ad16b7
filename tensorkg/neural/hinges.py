"""The sums of `engines.cpu.hinges` for autograd, which would itself hold every pair's terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tensorkg.engines.cpu import hinges
from tensorkg.engines.pytorch.device import Device


def shared_hinges(queries: Tensor, answers: Tensor, weights: Tensor, device: Device) -> Tensor:
    if len(answers) > 1:
        return torch.stack([_Shared.apply(*run, weights, device) for run in zip(queries, answers)])
    sums = _Shared.apply(queries.flatten(0, 1), answers.squeeze(0), weights, device)
    return sums.unflatten(0, queries.shape[:2])


def own_hinges(queries: Tensor, answers: Tensor, weights: Tensor, device: Device) -> Tensor:
    if not device.is_host:
        return (queries.unsqueeze(2) + answers).relu_() @ weights
    inputs = queries.flatten(0, 1), answers.flatten(0, 1), weights
    sums = _Kernels.apply(hinges.own_hinge_sums, hinges.own_slopes, inputs[1].shape[:2], *inputs)
    return sums.view(answers.shape[:3])


def filtered_hinges(rows: Sequence[Tensor], filters: Tensor, weights: Tensor) -> Tensor:
    """On the host, for three tensors of rows that broadcast together."""
    turned = torch.stack([x.movedim(-1, 0) for x in torch.broadcast_tensors(*rows)], 1)
    inputs = turned.flatten(2).contiguous(), filters, weights
    sums = _Kernels.apply(
        hinges.filtered_sums, hinges.filtered_slopes, inputs[0].shape[2:], *inputs
    )
    return sums.view(turned.shape[2:])


class _Kernels(torch.autograd.Function):
    """One kernel fills a result of this shape, and the other the gradients of all the inputs."""

    @staticmethod
    def forward(context: Any, there: Any, back: Any, shape: Any, *inputs: Tensor) -> Tensor:
        context.save_for_backward(*inputs)
        context.back, out = back, inputs[0].new_empty(shape)
        there(*_arrays(*inputs, out))
        return out

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [x.new_empty(x.shape) for x in context.saved_tensors]
        context.back(*_arrays(*context.saved_tensors, slopes, *gradients))
        return None, None, None, *gradients


class _Shared(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor, weights: Tensor, device: Device) -> Tensor:
        context.save_for_backward(a, b, weights)
        context.device, out = device, device.empty(len(a), len(b))
        if device.is_host:
            hinges.hinge_sums(*_arrays(a, b, weights, out))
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
        hinges.active_sums(*_arrays(a, b, slopes, out))
    else:
        for span in device.spans(len(a), b.numel()):
            out[span] = (slopes[span, None] @ (a[span, None] + b).gt_(0))[:, 0]
    return out


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
