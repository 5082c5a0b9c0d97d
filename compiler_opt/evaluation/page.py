"""Renders self-contained HTML reports: one file, with its plots inside and no scripts."""

from __future__ import annotations

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from compiler_opt.core import files

GOOD, BAD, MUTED = "#1b7f5c", "#c2410c", "#9aa5b1"

# Names come from users, and a dollar sign in one is not mathematics.
matplotlib.rcParams.update({"text.parse_math": False, "svg.hashsalt": "compiler-opt"})


def new_plot(height: float = 3.6, width: float = 8.5) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def to_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _data_uri(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(to_svg(figure)).decode()


def _number(value: float | None, digits: int = 0, unit: str = "") -> str:
    # Adding zero turns the -0.0 that rounding leaves into 0.0.
    return "n/a" if value is None else f"{round(value, digits) + 0:,.{digits}f}{unit}"


def write_page(path: Path, template: str, **values: Any) -> None:
    """Renders `templates/<template>`, escaping every value. `figure | uri` embeds a plot."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"uri": _data_uri, "thousands": "{:,}".format, "number": _number}
    files.write_text(path, environment.get_template(template).render(**values))
