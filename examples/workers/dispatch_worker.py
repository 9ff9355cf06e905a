"""Works on the message that jobtide has put in a file. If the Job fails, that goes to the dead letters."""

import sys
from pathlib import Path

from work import work

work(Path(sys.argv[1]).read_bytes())
