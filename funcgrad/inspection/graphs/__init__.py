"""`make_graph`: the graph of one call, its gradients, its summary and its picture."""
