"""`gradcheck`: finite differences that know their own error, and the search for the fault."""
