"""The traces that give primitives their meaning under a transform. They see flat values only."""
