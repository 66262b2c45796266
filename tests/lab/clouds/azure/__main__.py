"""Started by the lab to serve, and by labctl to ask."""

import sys

from ..control import main
from . import Azure

main(Azure, sys.argv[1:])
