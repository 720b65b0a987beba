"""The page that --report writes: a digest gathers the rows, charts draw it, and pages put it together."""

import logging

# On import, matplotlib tells of its font cache and of a missing home folder. Under cron that is a mail a run.
logging.getLogger("matplotlib").setLevel(logging.ERROR)
