"""Read a file in a new process, and print the seconds and the process's peak memory in MB.

python read_once.py {tensorkg,pykeen} FILE
"""

import re
import sys
from pathlib import Path

from timing import seconds

if sys.argv[1] == "pykeen":
    from pykeen.triples import TriplesFactory

    read = TriplesFactory.from_path
else:
    from tensorkg import read

duration = seconds(lambda: read(sys.argv[2]))
# getrusage would give the parent's peak, if that is higher.
peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
print(duration, int(peak[1]) * 1024 / 1e6)
