import warnings

import numpy as np

from mcm.kinds.tables import pictures
from mcm.kinds.tables.format import TableFormat
from mcm.reporting import figures


def test_a_name_that_the_font_lacks_moves_to_the_caption(monkeypatch):
    rows, titles = np.random.default_rng(0).normal(size=(50, 2)), []
    form = TableFormat(columns=("Größe", "温度"), mean=(0.0, 0.0), scale=1.0)

    def drawn(figure):
        titles.append([axis.get_title() for axis in figure.axes[-2:]])
        return figures.to_png(figure)

    monkeypatch.setattr(pictures, "to_png", drawn)
    panels = figures.Panels(rows, {"mapped A": rows}, rows, form)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        by_column = pictures.views(panels)[1]
        pictures.draw(panels)
    assert titles[0] == titles[-1] == ["Größe", "column 2"]
    assert by_column.caption.endswith("in B's units. Column 2 is 温度.")


def test_an_axis_is_named_in_words(monkeypatch):
    monkeypatch.setattr(figures, "to_png", lambda figure: figure.axes[0].get_xlabel())
    rows = [{"role": "fit", "g_depth": 2, "metrics": {"l1": 1.0}}]
    assert figures.trends(rows, metrics=["l1"], against="g_depth") == "g's depth"
