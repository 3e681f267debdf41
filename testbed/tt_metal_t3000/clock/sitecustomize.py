"""A stand-in for half an hour: on SIGUSR1, the clock of the Python process that has loaded this jumps ahead."""

import os
import signal
import time

del os.environ["PYTHONPATH"]  # jobs keep the real clock
real_clock = time.monotonic
jumps = []
time.monotonic = lambda: real_clock() + sum(jumps)
signal.signal(signal.SIGUSR1, lambda *_: jumps.append(30 * 60))
