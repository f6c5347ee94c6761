"""Read back what a figure drew, and inputs that the tests of figures and reports share."""

import numpy as np
from matplotlib.text import Text

SCHEDULE = (0, 3, 7, 10, 14)
# Labels that HTML, matplotlib, a terminal or a spreadsheet could take for markup, and one that the
# default font lacks.
SPECIAL_LABELS = ["<b>x</b>", "$a_$", "_x", "[red]", "=1+1", "对照组"]


def find_artists(figure, gid):
    """Return the artists with this `gid` in a figure or a panel, in the order drawn."""
    return figure.findobj(lambda artist: artist.get_gid() == gid)


def get_points(figure, gid):
    """Return the coordinates of all lines with this `gid`, as [point, x or y]."""
    return np.concatenate([line.get_xydata() for line in find_artists(figure, gid)])


def get_figure_text(figure):
    """Return all the text in `figure`, joined by single spaces."""
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())
