"""L and the effective rank r of a loss, from Hessian-vector products alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor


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


def measure_curvature(
    loss: Callable[[Tensor], Tensor],
    x: Tensor,
    probes: int,
    generator: torch.Generator,
    tolerance: float = 1e-10,
) -> Curvature:
    """Lanczos for the two ends of the spectrum, and Hutchinson's estimator for the trace."""
    x = x.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(loss(x), x, create_graph=True)
    products = 0

    def times(vector: np.ndarray) -> np.ndarray:
        nonlocal products
        products += 1
        along = torch.tensor(vector).to(x).flatten()
        return torch.autograd.grad(gradient, x, along, retain_graph=True)[0].double().cpu().numpy()

    start, *signs = 2.0 * torch.randint(2, (1 + probes, len(x)), generator=generator).numpy() - 1
    hessian = LinearOperator((len(x), len(x)), matvec=times, dtype=np.float64)
    ends = eigsh(hessian, k=2, which="BE", v0=start, tol=tolerance, return_eigenvectors=False)
    traces = [float(z @ times(z)) for z in signs]
    return Curvature(float(ends.min()), float(ends.max()), traces, products)
