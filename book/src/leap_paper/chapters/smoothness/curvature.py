"""L and the effective rank r of a loss, from Hessian-vector products alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor

_SMALL = 20  # up to here Lanczos would take a product for every axis anyway


@dataclass(frozen=True)
class Curvature:
    lowest: float  # eigenvalue
    highest: float
    traces: list[float]  # zᵀHz for random signs z, each with mean tr H
    products: int

    @property
    def L(self) -> float:
        return max(self.highest, -self.lowest)

    @property
    def ranks(self) -> np.ndarray:
        """Independent unbiased estimates of r = tr H / L."""
        return np.array(self.traces) / self.L


@torch.enable_grad()
def measure_curvature(
    loss: Callable[[Tensor], Tensor],
    x: Tensor,
    probes: int,
    generator: torch.Generator,
    tolerance: float = 1e-10,
    of_norm: bool = False,
) -> Curvature:
    """Lanczos for the two ends of the spectrum, and Hutchinson's estimator for the trace.

    `tolerance` is a share of each end, or with `of_norm` of the larger. Only the second can be met
    where many eigenvalues crowd around zero.
    """
    x = x.detach().requires_grad_()
    value = loss(x)
    gradient = value
    if value.requires_grad:
        (gradient,) = torch.autograd.grad(value, x, create_graph=True, materialize_grads=True)
    if not gradient.requires_grad:
        return Curvature(0.0, 0.0, [0.0] * probes, 0)
    products = 0

    def times(vector: np.ndarray) -> np.ndarray:
        nonlocal products
        products += 1
        along = torch.tensor(vector).to(x).flatten()
        (bent,) = torch.autograd.grad(gradient, x, along, retain_graph=True, materialize_grads=True)
        return bent.double().cpu().numpy()

    def eigenvalues(shift: float, count: int, which: str, tol: float) -> np.ndarray:
        H = LinearOperator((len(x), len(x)), lambda v: times(v) + shift * v, dtype=np.float64)
        return eigsh(H, count, which=which, v0=start, tol=tol, return_eigenvectors=False) - shift

    start, *signs = 2.0 * torch.randint(2, (1 + probes, len(x)), generator=generator).numpy() - 1
    traces = [float(z @ times(z)) for z in signs]
    if len(x) <= _SMALL:
        ends = np.linalg.eigvalsh([times(axis) for axis in np.eye(len(x))])
    elif not any(traces) and not times(start).any():
        ends = np.zeros(1)
    else:
        shift = 2 * abs(eigenvalues(0.0, 1, "LM", 0.1)[0]) if of_norm else 0.0
        ends = eigenvalues(shift, 2, "BE", tolerance)
    return Curvature(float(ends.min()), float(ends.max()), traces, products)
