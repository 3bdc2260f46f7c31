import sys

from liveprof.cli import main

sys.exit(main())
