import sys

from geocog.cli import main

sys.exit(main())
