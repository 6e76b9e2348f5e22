import unittest

from library.fines import cap

unittest.TestCase().assertLess(cap(), 1000)
