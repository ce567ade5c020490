"""Looking inside a derivative."""
