import numpy as np
import pytest

from mmsearch import MMSearchError
from mmsearch.display.plots import plot_gates, plot_hidden_units, plot_visual_memory


def panels(figure):
    return {axes.get_title(): axes.images[0].get_array() for axes in figure.axes if axes.images}


def test_the_gates_shown_obey_the_cells_equation(trained, images):
    figure = plot_gates(trained("bi-lstm"), images[1], units=8)
    shown = panels(figure)
    assert shown["output h"].shape == (8, 6)
    expected = shown["output gate o"] * np.tanh(shown["cell state c"])
    assert np.allclose(shown["output h"], expected, atol=1e-5)
    words = [label.get_text() for label in figure.axes[0].get_xticklabels()]
    assert words == ["<start>", "a", "cat", "with", "green", "eyes"]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_every_layer_is_shown_in_both_directions(trained, images):
    figure = plot_hidden_units(trained("bi-s-lstm"), images[0], sentence="a cat")
    titles = [axes.get_title() for axes in figure.axes if axes.images]
    assert titles == ["T-LSTM", "stacked", "M-LSTM", "softmax"] * 2


def test_the_visual_memory_shown_depends_on_words_alone(trained, images):
    model = trained("visual-memory")
    one, other = (panels(plot_visual_memory(model, each, sentence="a cat")) for each in images[:2])
    assert np.array_equal(one["u"], other["u"]) and not np.array_equal(one["s"], other["s"])
    with pytest.raises(MMSearchError, match="mmsearch train bi-lstm"):
        plot_gates(model, images[0])
