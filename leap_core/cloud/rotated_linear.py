"""A linear layer in int8 that is robust to outlier channels, on PyTorch's FBGEMM kernel.

A token's activations share one int8 scale, and a few channels of a chat model are hundreds of times
larger than the rest, which then round to zero. An orthogonal Hadamard matrix H spreads each such
channel over many, and (x H)(W H)ᵀ = x Wᵀ, so the layer's function is unchanged. This is the
rotation of QuaRot (Ashkboos et al., 2024). It needs no calibration text.
"""

import math
import warnings
from functools import cache

import torch
from torch import Tensor, nn

_BLOCK = 64  # channels that are mixed together; the rotation's cost grows with it
_ACTIVATION_RANGE = 127
_ZERO_POINT = 128  # the kernel takes unsigned activations
# AVX2 adds two products in 16 bits, so 7-bit weights are the widest that cannot overflow.
_WEIGHT_RANGE = 63
_SMALLEST_PEAK = 1e-12  # keeps the scale of an all-zero row above 0


class RotatedLinear(nn.Module):
    """Replaces an `nn.Linear`. Each token is scaled by itself, so its batch does not affect it.

    Args:
        linear: the layer to quantise.
        input_gain: shape (inputs,). The weights of a norm before this layer, to be folded in.
    """

    def __init__(self, linear: nn.Linear, input_gain: Tensor | None = None) -> None:
        super().__init__()
        weight = linear.weight.detach().float()
        if input_gain is not None:
            weight = weight * input_gain
        weight = _rotated(weight)
        scales = _peaks(weight).flatten() / _WEIGHT_RANGE
        zero_points = torch.zeros(len(weight), dtype=torch.long)
        with warnings.catch_warnings():
            # PyTorch's newer oneDNN kernel repacks the weights on every call with AVX2, which
            # makes a single request slower than float32.
            warnings.filterwarnings("ignore", ".*quantized tensor creation functions")
            integers = torch.quantize_per_channel(weight, scales, zero_points, 0, torch.qint8)
        self._packed_weight = torch.ops.quantized.linear_prepack(integers)
        self._bias = None if linear.bias is None else linear.bias.detach().float()

    def forward(self, inputs: Tensor) -> Tensor:
        """Map shape (..., inputs) to (..., outputs), in float32."""
        tokens = _rotated(inputs.flatten(0, -2))
        token_scales = _peaks(tokens) / _ACTIVATION_RANGE
        # The kernel takes one scale for all tokens, so each token's own is applied around it.
        outputs = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(
            tokens.div_(token_scales), 1.0, _ZERO_POINT, self._packed_weight
        )
        outputs *= token_scales
        if self._bias is not None:
            outputs += self._bias
        return outputs.unflatten(0, inputs.shape[:-1])


def _peaks(rows: Tensor) -> Tensor:
    """Each row's largest magnitude: (rows, 1)."""
    return rows.abs().amax(dim=1, keepdim=True).clamp(min=_SMALLEST_PEAK)


def _rotated(rows: Tensor) -> Tensor:
    """Multiply each block of channels by a Hadamard matrix. The shape stays (rows, channels)."""
    block = math.gcd(rows.shape[1], _BLOCK)
    return (rows.reshape(-1, block) @ _hadamard(block)).view(rows.shape)


@cache
def _hadamard(size: int) -> Tensor:
    """Sylvester's orthogonal Hadamard matrix, for a size that is a power of two."""
    if size == 1:
        return torch.ones(1, 1)
    step = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2)
    return torch.kron(step, _hadamard(size // 2))
