"""The style and rendering of figures, without pyplot's global state."""

from io import BytesIO
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from salad.utils.errors import InputError

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
RED = "#d55e00"
GREEN = "#009e73"
BLUE = "#0072b2"
GREY = "#666666"
FORMATS = (".png", ".svg", ".pdf")
DPI = 130


def style_chart(axes: Axes, title: str, x_label: str = "", y_label: str = "") -> None:
    """Give a chart its title, its axis labels and a light grid, and remove the box around it."""
    axes.set_title(title, loc="left", fontsize=11, parse_math=False)
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def validate_figure_path(path: Path | str) -> Path:
    """Return the path at which to save a figure, or raise `InputError` for a directory or an unknown format."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"Cannot save a figure as '{path}'. End its name in one of {', '.join(FORMATS)}.")
    if path.is_dir():
        raise InputError(f"Cannot save a figure as '{path}', which is a directory.")
    return path


def render_figure(figure: Figure, suffix: str = ".png") -> bytes:
    """Render a figure as the bytes of an image file, in the format that the file suffix names."""
    content = BytesIO()
    figure.savefig(content, format=suffix.removeprefix(".").lower(), dpi=DPI)
    return content.getvalue()
