"""From a program to machine code, as small named passes. Knows nothing of derivatives."""
