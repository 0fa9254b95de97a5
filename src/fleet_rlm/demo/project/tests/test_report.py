import unittest

from tally.ledger import Expense
from tally.report import as_csv, as_text


class ReportTest(unittest.TestCase):
    def test_text_lines_up_the_amounts(self):
        taxi = Expense("taxi", 3000, "driver", ("driver", "guest"))
        self.assertEqual(as_text([taxi]), "driver           15.00\nguest           -15.00")

    def test_csv_has_two_columns(self):
        cabin = Expense("cabin", 250000, "host", ("host", "guest"))
        self.assertEqual(as_csv([cabin]), "person,balance\nguest,-1250.00\nhost,1250.00")
