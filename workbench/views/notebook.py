"""A result as a cell's output: its sentence, and its chart where it has one."""

import base64
import html
from typing import Any

from matplotlib.figure import Figure

from workbench.views.chart import to_png


def mimebundle(text: str, figure: Figure | None) -> dict[str, Any]:
    markup = f'<p style="white-space:pre-wrap">{html.escape(text)}</p>'
    return {"text/plain": text, "text/html": markup + (image(figure) if figure else "")}


def image(figure: Figure) -> str:
    content = base64.b64encode(to_png(figure)).decode()
    return f'<img alt="Chart of this result" src="data:image/png;base64,{content}">'
