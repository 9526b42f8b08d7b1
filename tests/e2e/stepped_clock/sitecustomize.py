"""Stands in for the system clock, which a test may not set. Python runs this if its folder is on PYTHONPATH.

The operator's time of day goes back by an hour once the file that CLOCK_STEP_FILE names exists.
"""

import os
from datetime import datetime, timedelta
from pathlib import Path

from batchwarden import controller


class SteppedTime:
    @staticmethod
    def now(zone):
        has_stepped = Path(os.environ["CLOCK_STEP_FILE"]).exists()
        return datetime.now(zone) - timedelta(hours=1 if has_stepped else 0)


controller.datetime = SteppedTime
