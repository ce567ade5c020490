"""`python -m tests.fuzz --help`."""

import sys

from tests.fuzz.running import main

sys.exit(main())
