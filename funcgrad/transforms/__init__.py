"""The transforms: a file or folder for each, with the rules of the primitives it uses."""
