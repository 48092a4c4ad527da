"""`python -m edgeguard`."""

import sys

from edgeguard.cli.main import main

sys.exit(main())
