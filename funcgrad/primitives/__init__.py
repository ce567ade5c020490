"""The operations of the IR, a file for each family, with their rules beside them."""
