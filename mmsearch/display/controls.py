"""The widgets that `browse` is made of. They hold no state of their own."""

from collections.abc import Callable, Iterable
from functools import partial

from mmsearch.display.text import block
from mmsearch.errors import MissingExtraError

try:
    import ipywidgets as widgets
except ImportError:
    raise MissingExtraError("browse()", "notebook") from None

__all__ = ["Tile", "button", "row", "set_visible", "widgets"]

MARKS = {"Good": "success", "Bad": "danger", "Select": "info"}  # each with its colour when it is on


class Tile(widgets.VBox):
    """A thumbnail that can be clicked, above a button for each mark."""

    def __init__(self, on_open: Callable[[], None], on_mark: Callable[[str], None]) -> None:
        self._html = widgets.HTML(layout={"grid_area": "1 / 1", "margin": "0"})
        opener = button("Open", on_open, width="180px")
        opener.layout.grid_area, opener.layout.height, opener.layout.margin = "1 / 1", "150px", "0"
        opener.style.button_color = opener.style.text_color = "transparent"
        self._marks = {name: button(name, partial(on_mark, name), width="58px") for name in MARKS}
        for each in self._marks.values():
            each.layout.margin, each.layout.padding = "2px 2px 0 0", "0"
        super().__init__(
            [widgets.GridBox([self._html, opener]), row(self._marks.values())],
            layout={"margin": "6px", "justify_content": "space-between"},
        )

    def draw(self, html: str) -> None:
        self._html.value = block(html, "line-height:0")

    def show_marks(self, marks: Iterable[str]) -> None:
        on = set(marks)
        for name, each in self._marks.items():
            each.button_style = MARKS[name] if name in on else ""


def button(label: str, action: Callable[[], None], *, width: str = "auto") -> widgets.Button:
    made = widgets.Button(description=label, layout={"width": width})
    made.on_click(lambda _: action())
    return made


def row(children: Iterable[widgets.Widget]) -> widgets.Box:
    return widgets.Box(list(children), layout={"flex_flow": "row wrap"})


def set_visible(widget: widgets.Widget, is_visible: object) -> None:
    widget.layout.display = None if is_visible else "none"
