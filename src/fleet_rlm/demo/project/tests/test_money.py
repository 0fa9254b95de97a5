import unittest

from tally.money import format_cents, split


class FormatTest(unittest.TestCase):
    def test_pads_the_cents(self):
        self.assertEqual(format_cents(1205), "12.05")

    def test_keeps_the_sign_of_a_small_debt(self):
        self.assertEqual(format_cents(-5), "-0.05")


class SplitTest(unittest.TestCase):
    def test_an_even_split(self):
        self.assertEqual(split(900, 3), [300, 300, 300])
