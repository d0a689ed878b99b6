"""A linear hinter on the SQuAD table, with any number of weights and any feature spectrum.

The first features are the table's own, whitened, in the order of their principal components. The
rest are products of a principal component of the question's embedding and one of the sentence's,
as in a bilinear scorer. Each has unit variance, and feature j is then scaled to a variance in
proportion to j^−decay. The feature matrix is never formed: a row's scores cost O(n).
"""

import math
from collections.abc import Sequence

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from leap_core.errors import InputError
from leap_core.solver import Cut
from leap_paper.chapters.reply_tables.squad import SquadTable

# A passage of one sentence leaves no choice, and the few long ones would triple the padding.
SENTENCES = range(2, 9)
Rows = Tensor | slice
ALL = slice(None)


class WideFeatures:
    """The features Φ, of shape (rows, candidates, n), as products with Φ and with its transpose."""

    def __init__(self, data: SquadTable, n: int, decay: float, device: torch.device) -> None:
        counts = torch.tensor([len(hints) for hints in data.table.candidates])
        self.row_numbers = torch.where((counts >= SENTENCES[0]) & (counts <= SENTENCES[-1]))[0]
        kept = (self.row_numbers, slice(SENTENCES[-1]))
        base = data.features[kept]
        self._base_size = base.shape[2]
        self._width = data.sentence_axes.shape[2]
        most = self._base_size + data.question_axes.shape[1] * self._width
        if not self._base_size < n <= most:
            raise InputError(f"`weights` must lie from {self._base_size + 1} to {most}, not {n}.")

        self.n = n
        self.losses = (1 - data.table.scores[kept]).to(device)
        self.is_padding = (torch.arange(base.shape[1]) >= counts[self.row_numbers, None]).to(device)
        cell_count = int(counts[self.row_numbers].sum())
        self._height = math.ceil((n - self._base_size) / self._width)
        self._base = _whitened(base, cell_count).to(device)
        self._sentences = data.sentence_axes[kept].to(device)
        self._questions = data.question_axes[self.row_numbers, : self._height].to(device)

        product_sums = self._questions.square().T @ self._sentences.square().sum(dim=1)
        variances = torch.cat([self._base.new_ones(self._base_size), product_sums.flatten()])[:n]
        variances[self._base_size :] /= cell_count
        spectrum = torch.arange(1, n + 1, device=device) ** -float(decay)
        # The variances sum to 1, so a radius moves the scores as far for every n and spectrum.
        self.scales = (spectrum / spectrum.sum() / variances).sqrt()

    def scores(self, x: Tensor, rows: Rows = ALL) -> Tensor:
        """Return Φx, of shape (rows, candidates). x has shape (n,) or (rows, n)."""
        base_weights, grid = self._split(x * self.scales)
        sentence_weights = self._questions[rows].unsqueeze(1) @ grid
        base_scores = self._base[rows] @ base_weights.unsqueeze(-1)
        return (base_scores + self._sentences[rows] @ sentence_weights.mT).squeeze(-1)

    def pulled_back(self, values: Tensor) -> Tensor:
        """Return the mean over rows of Φᵀ·values, where `values` has shape (rows, candidates)."""
        base = torch.einsum("rk,rkm->m", values, self._base)
        grid = self._questions.T @ torch.einsum("rk,rkb->rb", values, self._sentences)
        return torch.cat([base, grid.flatten()])[: self.n] * self.scales / len(values)

    def gram(self) -> Tensor:
        """Return each row's ΦΦᵀ, with shape (rows, candidates, candidates)."""
        base_variances, grid_variances = self._split(self.scales.square())
        sentence_variances = (self._questions.square() @ grid_variances).unsqueeze(1)
        base_part = (self._base * base_variances) @ self._base.mT
        return base_part + (self._sentences * sentence_variances) @ self._sentences.mT

    def loss_of_choice(self, scores: Tensor, rows: Rows = ALL) -> Tensor:
        """Return the loss of the top candidate. `scores` has shape (rows, trials, candidates)."""
        choices = scores.masked_fill(self.is_padding[rows].unsqueeze(1), -torch.inf).argmax(dim=2)
        return self.losses[rows].gather(1, choices)

    def mean_loss(self, x: Tensor) -> float:
        return float(self.loss_of_choice(self.scores(x).unsqueeze(1)).mean())

    def _split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the first features' weights, and the products' as a grid padded with zeros."""
        products = x[..., self._base_size :]
        products = pad(products, (0, self._height * self._width - products.shape[-1]))
        return x[..., : self._base_size], products.unflatten(-1, (self._height, self._width))


class WideProblem:
    """What `SandwichProblem` computes for this hinter, read straight from the table.

    It skips the prompts and the text, which would take most of the time. There is no adapter, so
    the solver never asks for a lower solve, a cut or a gradient in y.
    """

    radius = 1.0  # only rate / radius² matters, so the study tunes the rate alone

    def __init__(self, features: WideFeatures, batch: int) -> None:
        self.features = features
        self.batch = batch

    def begin_round(self, x: Tensor, generator: Generator) -> None:
        pass

    def draw(self, generator: Generator) -> Tensor:
        losses = self.features.losses
        return torch.randint(len(losses), (self.batch,), generator=generator).to(losses.device)

    def paired_losses(
        self, batch: Tensor, x: Tensor, offsets: Tensor, y: Tensor, cuts: Sequence[Cut]
    ) -> Tensor:
        """Try offset i on row `batch[i]`. The result has shape (1, pairs, 2)."""
        centre = self.features.scores(x, batch)
        shift = self.features.scores(offsets, batch)
        scores = torch.stack([centre + shift, centre - shift], dim=1)
        return self.features.loss_of_choice(scores, batch).unsqueeze(0)


def _whitened(features: Tensor, cell_count: int) -> Tensor:
    """Rotate to principal components of unit variance, the largest first."""
    cells = features.flatten(0, 1).double()
    variances, axes = torch.linalg.eigh(cells.T @ cells / cell_count)
    return features @ (axes / variances.sqrt()).flip(1).float()
