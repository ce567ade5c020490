"""`traceable`: a front end that makes code work on traced values without an edit.

`syntax` rewrites a function so that its calls, operators and stores go through `hooks`. The hooks
swap or follow each callee (`calls`), note each store so that it can be undone (`journal`), and let
plain arrays take traced values (`shadows`). Where values are not known, as under `jit`, `control`
turns Python's loops and branches into the IR's.
"""
