"""Renders self-contained HTML reports: one file, with its plots inside."""

from __future__ import annotations

import base64
import io
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from compiler_opt.evaluation import rendering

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


def data_uri(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(to_svg(figure)).decode()


def write_page(path: Path, template: str, **values: Any) -> None:
    """Renders `templates/<template>`, escaping every value. `figure | uri` embeds a plot."""
    rendering.write_html(path, template, values, {"uri": data_uri})
