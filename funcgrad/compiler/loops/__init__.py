"""From a program to loop nests: what is stored, what shares a loop, and in which order."""
