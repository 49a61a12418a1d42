"""`accelerate launch -m valtiming.train RECIPE ...` and `torchrun -m valtiming.train RECIPE ...`"""

import sys

from valtiming.cli import main

raise SystemExit(main(["train", *sys.argv[1:]]))
