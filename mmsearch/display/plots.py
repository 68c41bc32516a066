"""The public home of the papers' figures."""

from mmsearch.papers.plots import plot_gates, plot_hidden_units, plot_visual_memory

__all__ = ["plot_gates", "plot_hidden_units", "plot_visual_memory"]
