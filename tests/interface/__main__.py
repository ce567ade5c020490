"""`python -m tests.interface` adds new public names to the snapshot."""

from tests.interface import snapshot

snapshot.extend()
