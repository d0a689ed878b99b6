"""The symbols of the exact checks."""

import sympy as sp

n, d, B, p, r, gamma = AT_LEAST_ONE = sp.symbols("n d B p r γ", positive=True)
L, eta, mu, alpha, nu = sp.symbols("L η μ α ν", positive=True)
gap, gradient2, noise = sp.symbols("Δ ‖g‖² trΣ", nonnegative=True)

# An assumption a ≤ b enters a check as a = b − slack.
slack = sp.symbols("s₁ s₂ s₃", nonnegative=True)
