"""The edge that all transforms share: the user's pytrees, arrays and variables."""
