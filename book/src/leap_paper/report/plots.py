"""The book's one plot style."""

import seaborn as sns
from cycler import cycler

# Okabe and Ito's palette, which readers with the common kinds of colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")


def use_style() -> None:
    sns.set_theme(
        style="whitegrid",
        rc={
            "axes.prop_cycle": cycler(color=PALETTE),
            "axes.spines.right": False,
            "axes.spines.top": False,
            "figure.constrained_layout.use": True,
            "figure.dpi": 110,
            "figure.figsize": (7, 3.6),
            "grid.color": "0.9",
            "legend.frameon": False,
            "pdf.fonttype": 42,  # journals refuse the default, Type 3
            "savefig.facecolor": "white",
        },
    )
