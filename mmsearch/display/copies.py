from mmsearch.display.grid import groups_html

__all__ = ["groups_html"]
