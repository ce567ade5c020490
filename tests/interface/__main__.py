"""`python -m tests.interface` adds new public names to the snapshot and rewrites the reference."""

from tests.interface import reference, snapshot

snapshot.extend()
reference.PATH.write_text(reference.page(), encoding="utf-8")
