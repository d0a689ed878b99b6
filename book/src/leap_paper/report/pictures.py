"""A figure as a reader gets it: for a wide screen, for a phone, and as PDF."""

from base64 import b64encode
from collections import defaultdict
from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leap_paper.report import exports

PHONE = "(max-width: 600px)"
_PHONE_INCHES = 4.6  # at 390 px, ordinary labels are then 12 px high
_PANEL_INCHES = 3.2
_LEGEND_CHARACTERS = 44  # that fit on a line there


def for_jupyter(figure: Figure) -> dict[str, str]:
    kinds = {"image/png": "png", "application/pdf": "pdf"}
    return {mime: b64encode(_drawn(figure, kind)).decode() for mime, kind in kinds.items()}


def for_the_book(figure: Figure) -> str:
    """The build fills in the `alt` from the cell's metadata."""
    wide = exports.data_url("image/svg+xml", _drawn(figure, "svg"))
    figure.set_layout_engine("none")  # it is laid out already
    link = exports.links("figure", {"application/pdf": _drawn(figure, "pdf")})
    stack(figure)
    narrow = exports.data_url("image/svg+xml", _drawn(figure, "svg"))
    return (
        f'<picture><source media="{PHONE}" srcset="{narrow}">'
        f'<img class="drawing" alt="" src="{wide}"></picture>{link}'
    )


def stack(figure: Figure) -> None:
    """Lay the figure out anew for a phone, with one panel above the other."""
    panels: dict[object, list[Axes]] = defaultdict(list)  # twin axes share a place
    for axis in figure.axes:
        if place := axis.get_subplotspec():
            panels[place].append(axis)
    height = figure.get_figheight()
    if len(panels) > 1:
        grid = figure.add_gridspec(len(panels), 1)
        rows = figure.axes[0].get_gridspec().nrows  # type: ignore[union-attr]
        height = len(panels) * max(_PANEL_INCHES, height / rows - 0.5) + 0.5
        for line, axes in enumerate(panels.values()):
            _label_fully(axes[0])
            for axis in axes:
                axis.set_subplotspec(grid[line])
    for legend in list(figure.legends):
        names = [text.get_text() for text in legend.texts]
        columns = max(1, _LEGEND_CHARACTERS // (max(map(len, names), default=0) + 6))
        legend.remove()
        handles = [handle for handle in legend.legend_handles if handle is not None]
        figure.legend(handles, names, loc="outside lower center", ncols=columns)
        height += 0.2 * (len(names) // columns)
    figure.set_size_inches(_PHONE_INCHES, height)
    figure.set_layout_engine("constrained", h_pad=0.08)


def _label_fully(axis: Axes) -> None:
    """A panel can no longer lean on the labels of its neighbour."""
    axis.tick_params(labelleft=True, labelbottom=True)
    for other in axis.get_shared_y_axes().get_siblings(axis):
        axis.set_ylabel(axis.get_ylabel() or other.get_ylabel())
    for other in axis.get_shared_x_axes().get_siblings(axis):
        axis.set_xlabel(axis.get_xlabel() or other.get_xlabel())


def _drawn(figure: Figure, kind: str) -> bytes:
    file = BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()
