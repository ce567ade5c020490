"""Looking inside a function and its derivatives: graphs, `gradcheck` and the search for NaN."""

from funcgrad.inspection.checking.entry import gradcheck
from funcgrad.inspection.graphs.graph import make_graph
from funcgrad.inspection.naming import name
from funcgrad.inspection.nans.search import find_nan

__all__ = ["find_nan", "gradcheck", "make_graph", "name"]
