import sys

import numpy

numpy.testing.assert_array_equal(numpy.loadtxt(sys.stdin), numpy.arange(64) * 3)
