"""Programs that we did not write must behave the same with and without liveprof.

`pytest tests/transparency` runs a short form. With `LIVEPROF_TRANSPARENCY=full` it runs all.
"""

import os

IS_FULL = os.environ.get("LIVEPROF_TRANSPARENCY") == "full"
