"""`python -m rankfill`."""

import sys

from rankfill.cli import main

if __name__ == "__main__":
    sys.exit(main())
