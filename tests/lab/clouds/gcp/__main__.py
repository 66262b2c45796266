"""Started by the lab to serve, and by labctl to ask."""

import sys

from ..control import main
from . import Gcp

main(Gcp, sys.argv[1:])
