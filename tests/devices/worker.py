"""Run one process's share of the jobs in test_stress.py, going on where a killed one stopped."""

import os
import sys
from contextlib import closing

from bringup.devices.lab import Lab
from bringup.host.processes import Family
from bringup.host.stop import Stop
from bringup.store.home import Home
from bringup.store.settings import load_settings

# The witness is a lock of its own on each card. A job that kills its bringup keeps the card until it is killed too.
JOB = """
exec 9> witness-$BRINGUP_DEVICES
flock -n 9 || echo $1 >> overlaps
if rm kill-$1 2> /dev/null; then kill -9 $PPID; sleep 60; fi
if rm break-$1 2> /dev/null; then touch sick-$BRINGUP_DEVICES; fi
sleep 0.01
test ! -e sick-$BRINGUP_DEVICES && touch done-$1
"""

home = Home("home")
lab = Lab(home, load_settings(home), root=os.getcwd())
for job in sys.argv[1:]:
    avoid = ()
    while not os.path.exists(f"done-{job}"):
        with closing(lab.acquire(["card"], holder=job, stop=Stop(60), tell=print, avoid=avoid)) as lease:
            if Family(lease.descriptors).attach(["sh", "-c", JOB, "sh", job], os.environ | lease.env, ".").finish():
                assert lease.blame(Stop())
                assert not avoid, "a job failed twice"
                avoid = lease.avoid
