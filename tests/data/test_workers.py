import subprocess
import sys

import pytest
from joblib import cpu_count

from tests.support import descendants, is_alive, wait_for

ENDLESS = """
import os, time
from mnnstudy.data.workers import in_pieces

for pid in in_pieces(lambda files: time.sleep(0.05) or os.getpid(), ["file"] * 10**6):
    if pid != os.getpid():
        print(pid, flush=True)
"""


@pytest.mark.skipif(cpu_count() < 2, reason="one core needs no worker")
def test_no_worker_outlives_a_killed_command():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stdout=subprocess.PIPE) as command:
        worker = int(command.stdout.readline())
        family = descendants(command)
        command.kill()
    assert worker in [each.pid for each in family]
    wait_for(lambda: not any(map(is_alive, family)), seconds=60)
