from funcgrad.transforms.traceable.hooks import *  # noqa
