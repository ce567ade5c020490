"""`find_nan`: follows each NaN and infinity from the operation that made it."""
