import sys

from abrupt import cli

sys.exit(cli())
