"""Model-written Python features that work, with the tests that a careful engineer would give them."""

PYTEST = {
    "plain-function": """
--- shop/discount.py
def discount(cents, percent):
    if not 0 <= percent <= 100:
        raise ValueError(f"{percent} is not a percentage")
    return cents - cents * percent // 100
--- tests/test_discount.py
import pytest

from shop.discount import discount


@pytest.mark.parametrize(("percent", "expected"), [(0, 1000), (10, 900), (100, 0)])
def test_discount(percent, expected):
    assert discount(1000, percent) == expected


@pytest.mark.parametrize("percent", [-1, 101])
def test_out_of_range(percent):
    with pytest.raises(ValueError, match="not a percentage"):
        discount(1000, percent)
""",
    "class": """
--- shop/wishlist.py
class Wishlist:
    def __init__(self):
        self._skus = []

    def add(self, sku):
        if sku not in self._skus:
            self._skus.append(sku)

    def remove(self, sku):
        self._skus.remove(sku)

    def __len__(self):
        return len(self._skus)

    def __iter__(self):
        return iter(self._skus)

    def __repr__(self):
        return f"Wishlist({self._skus!r})"
--- tests/test_wishlist.py
import pytest

from shop.wishlist import Wishlist


@pytest.fixture
def wishlist():
    wishlist = Wishlist()
    wishlist.add("tea")
    wishlist.add("jam")
    return wishlist


def test_holds_each_once(wishlist):
    wishlist.add("tea")
    assert len(wishlist) == 2


def test_remove(wishlist):
    wishlist.remove("tea")
    assert list(wishlist) == ["jam"]
""",
    "errors": """
--- shop/stock.py
class ShopError(Exception):
    pass


class OutOfStock(ShopError):
    def __init__(self, sku, missing):
        super().__init__(f"{missing} too few of {sku}")
        self.sku = sku


def reserve(stock, sku, quantity):
    if stock[sku] < quantity:
        raise OutOfStock(sku, quantity - stock[sku])
    stock[sku] -= quantity
--- tests/test_stock.py
import pytest

from shop.stock import OutOfStock, reserve


def test_reserve():
    stock = {"tea": 5}
    reserve(stock, "tea", 2)
    assert stock == {"tea": 3}


def test_out_of_stock():
    with pytest.raises(OutOfStock) as caught:
        reserve({"tea": 1}, "tea", 3)
    assert caught.value.sku == "tea"
""",
    "validator": """
--- shop/checks.py
def check_item(item):
    if item["quantity"] < 1:
        raise ValueError("quantity must be positive")
    if item["price"] < 0:
        raise ValueError("price must not be negative")
--- tests/test_checks.py
import unittest

from shop.checks import check_item


class CheckItem(unittest.TestCase):
    def test_good(self):
        check_item({"price": 0, "quantity": 1})

    def test_quantity(self):
        with self.assertRaisesRegex(ValueError, "quantity"):
            check_item({"price": 5, "quantity": 0})

    def test_price(self):
        with self.assertRaisesRegex(ValueError, "price"):
            check_item({"price": -1, "quantity": 1})
""",
    "decorator": """
--- shop/retry.py
import functools


def retry(times):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            for _ in range(times - 1):
                try:
                    return function(*args, **kwargs)
                except ConnectionError:
                    continue
            return function(*args, **kwargs)

        return wrapper

    return decorate
--- tests/test_retry.py
import pytest

from shop.retry import retry


@retry(3)
def charge(outcomes):
    if (outcome := outcomes.pop(0)) is None:
        raise ConnectionError
    return outcome


def test_retries():
    assert charge([None, None, "paid"]) == "paid"


def test_gives_up():
    with pytest.raises(ConnectionError):
        charge([None, None, None, "paid"])
""",
    "context-manager": """
--- shop/transaction.py
from contextlib import contextmanager


@contextmanager
def transaction(stock):
    before = dict(stock)
    try:
        yield stock
    except Exception:
        stock.clear()
        stock.update(before)
        raise
--- tests/test_transaction.py
import pytest

from shop.transaction import transaction


def test_keeps_changes():
    with transaction({"tea": 1}) as stock:
        stock["tea"] = 0
    assert stock == {"tea": 0}


def test_rolls_back():
    stock = {"tea": 1}
    with pytest.raises(KeyError), transaction(stock):
        stock["tea"] = 0
        stock["jam"] -= 1
    assert stock == {"tea": 1}
""",
    "resource-class": """
--- shop/journal.py
class Journal:
    def __init__(self, path):
        self.path = path

    def __enter__(self):
        self._file = open(self.path, "a")
        return self

    def __exit__(self, *error):
        self._file.close()

    def record(self, sku, cents):
        self._file.write(f"{sku},{cents}\\n")
--- tests/test_journal.py
from shop.journal import Journal


def test_appends(tmp_path):
    path = tmp_path / "sales.csv"
    for sku in ("tea", "jam"):
        with Journal(path) as journal:
            journal.record(sku, 250)
    assert path.read_text().splitlines() == ["tea,250", "jam,250"]
""",
    "cli-in-process": """
--- shop/cli.py
import argparse
import sys

from shop.money import format_price


def build_parser():
    parser = argparse.ArgumentParser(prog="shop")
    parser.add_argument("cents", type=int, nargs="+")
    return parser


def main(argv=None):
    print(format_price(sum(build_parser().parse_args(argv).cents)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
--- tests/test_cli.py
from shop.cli import main


def test_prints_the_sum(capsys):
    assert main(["100", "250"]) == 0
    assert capsys.readouterr().out.strip() == "$3.50"
""",
    "cli-as-subprocess": """
--- shop/__main__.py
import sys

from shop.money import format_price


def main():
    if len(sys.argv) < 2:
        sys.exit("usage: shop CENTS...")
    print(format_price(sum(map(int, sys.argv[1:]))))


if __name__ == "__main__":
    main()
--- tests/test_main.py
import subprocess
import sys


def shop(*args):
    return subprocess.run([sys.executable, "-m", "shop", *args], capture_output=True, text=True)


def test_prints_the_sum():
    assert shop("100", "250").stdout.strip() == "$3.50"


def test_usage():
    done = shop()
    assert done.returncode == 1
    assert "usage" in done.stderr
""",
    "async": """
--- shop/quotes.py
import asyncio


async def cheapest(suppliers, sku):
    quotes = await asyncio.gather(*(supplier(sku) for supplier in suppliers), return_exceptions=True)
    return min(quote for quote in quotes if not isinstance(quote, Exception))
--- tests/test_quotes.py
import asyncio
from unittest.mock import AsyncMock

from shop.quotes import cheapest


def test_ignores_suppliers_that_fail():
    suppliers = [AsyncMock(return_value=300), AsyncMock(side_effect=TimeoutError), AsyncMock(return_value=250)]
    assert asyncio.run(cheapest(suppliers, "tea")) == 250
""",
    "generator": """
--- shop/pages.py
def pages(items, size):
    start = 0
    while start < len(items):
        yield items[start : start + size]
        start += size
--- tests/test_pages.py
from shop.pages import pages


def test_last_page_is_short():
    assert list(pages([1, 2, 3, 4, 5], 2)) == [[1, 2], [3, 4], [5]]


def test_nothing():
    assert list(pages([], 2)) == []
""",
    "async-generator": """
--- shop/feed.py
async def orders(fetch):
    cursor = None
    while True:
        page, cursor = await fetch(cursor)
        for order in page:
            yield order
        if cursor is None:
            return
--- tests/test_feed.py
import unittest

from shop.feed import orders


class Feed(unittest.IsolatedAsyncioTestCase):
    async def test_follows_the_cursor(self):
        async def fetch(cursor):
            return {None: ([1, 2], "next"), "next": ([3], None)}[cursor]

        self.assertEqual([order async for order in orders(fetch)], [1, 2, 3])
""",
    "table-and-lookup": """
--- shop/tax.py
RATES = {"DE": 19, "FR": 20, "LU": 17}


def tax(cents, country):
    return cents * RATES.get(country, 0) // 100
--- tests/test_tax.py
from shop.tax import tax


def test_known_country():
    assert tax(1000, "DE") == 190


def test_exports_are_free():
    assert tax(1000, "US") == 0
""",
    "constants-only": """
--- shop/patterns.py
import re

SKU = re.compile(r"[A-Z]{3}-[0-9]{4}")
MAX_QUANTITY = 99
--- tests/test_patterns.py
from shop.patterns import MAX_QUANTITY, SKU


def test_sku():
    assert SKU.fullmatch("TEA-0001")
    assert not SKU.fullmatch("tea-1")


def test_limit():
    assert MAX_QUANTITY == 99
""",
    "logging": """
--- shop/refunds.py
import logging

log = logging.getLogger(__name__)


def _log_refund(order, cents):
    log.info("Refunded %d of order %s", cents, order["id"])


def refund(order, cents):
    cents = min(cents, order["paid"])
    order["paid"] -= cents
    _log_refund(order, cents)
    return cents
--- tests/test_refunds.py
from shop.refunds import refund


def test_never_more_than_was_paid():
    order = {"id": 1, "paid": 500}
    assert refund(order, 200) == 200
    assert refund(order, 900) == 300
    assert order["paid"] == 0
""",
    "abstract-method": """
--- shop/shipping.py
from abc import ABC, abstractmethod


class Carrier(ABC):
    @abstractmethod
    def cost(self, grams):
        raise NotImplementedError

    def quote(self, cents, grams):
        return cents + self.cost(grams)


class Post(Carrier):
    def cost(self, grams):
        return 300 + grams // 10
--- tests/test_shipping.py
from shop.shipping import Post


def test_post():
    assert Post().quote(1000, 500) == 1350
""",
    "informal-base-class": """
--- shop/export.py
class Exporter:
    def row(self, item):
        raise NotImplementedError("subclasses format a row")

    def before_export(self, items):
        pass

    def export(self, items):
        self.before_export(items)
        return [self.row(item) for item in items]


class CsvExporter(Exporter):
    def row(self, item):
        return f"{item['name']},{item['price']}"
--- tests/test_export.py
from shop.export import CsvExporter


def test_csv():
    assert CsvExporter().export([{"name": "tea", "price": 250}]) == ["tea,250"]
""",
    "protocol": """
--- shop/payments.py
from typing import Protocol


class Gateway(Protocol):
    def charge(self, cents: int) -> str: ...


def pay(gateway: Gateway, cents: int) -> str | None:
    return gateway.charge(cents) if cents else None
--- tests/test_payments.py
from shop.payments import pay


class Fake:
    def charge(self, cents):
        return f"charged-{cents}"


def test_charges():
    assert pay(Fake(), 500) == "charged-500"


def test_free_orders_are_not_charged():
    assert pay(Fake(), 0) is None
""",
    "overloads": """
--- shop/parse.py
from decimal import Decimal
from typing import overload


@overload
def to_cents(text: str) -> int: ...
@overload
def to_cents(text: list[str]) -> list[int]: ...
def to_cents(text):
    if isinstance(text, list):
        return [to_cents(each) for each in text]
    return int(Decimal(text) * 100)
--- tests/test_parse.py
from shop.parse import to_cents


def test_one():
    assert to_cents("12.05") == 1205


def test_many():
    assert to_cents(["1", "0.5"]) == [100, 50]
""",
    "private-helpers": """
--- shop/slugs.py
import re
import unicodedata


def _ascii(text):
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def _words(text):
    return re.findall("[a-z0-9]+", text.lower())


def slug(name):
    return "-".join(_words(_ascii(name)))
--- tests/test_slugs.py
from shop.slugs import slug


def test_slug():
    assert slug("Crème Brûlée, 2 pots") == "creme-brulee-2-pots"
""",
    "re-export": """
--- shop/__init__.py
from shop.cart import total
from shop.money import format_price

__all__ = ["format_price", "total"]
--- tests/test_api.py
import shop


def test_format_price_is_public():
    assert shop.format_price(99) == "$0.99"
""",
    "bug-fix": """
--- shop/money.py
def format_price(cents):
    return f"${cents // 100}.{cents % 100:02d}"


def split(cents, people):
    share, extra = divmod(cents, people)
    return [share + (person < extra) for person in range(people)]
+++ tests/test_money.py
def test_split_loses_nothing():
    assert split(1000, 3) == [334, 333, 333]
""",
    "edits-a-function": """
--- shop/cart.py
def total(items, tax_percent=0):
    net = sum(item["price"] * item["quantity"] for item in items)
    return net + net * tax_percent // 100
+++ tests/test_cart.py
def test_total_with_tax():
    assert total([{"price": 100, "quantity": 2}], tax_percent=20) == 240
""",
    "value-object": """
--- shop/line.py
from dataclasses import dataclass


@dataclass(frozen=True)
class Line:
    price: int
    quantity: int = 1

    @property
    def cents(self):
        return self.price * self.quantity

    @classmethod
    def parse(cls, text):
        quantity, price = text.split("x")
        return cls(int(price), int(quantity))

    def __str__(self):
        return f"{self.quantity}x{self.price}"
--- tests/test_line.py
from shop.line import Line


def test_cents():
    assert Line(250, 3).cents == 750


def test_round_trip():
    assert Line.parse(str(Line(250, 3))) == Line(250, 3)
""",
    "predicate": """
--- shop/status.py
from enum import Enum


class Status(Enum):
    NEW = "new"
    PAID = "paid"
    SENT = "sent"


def can_cancel(status):
    return status in (Status.NEW, Status.PAID)
--- tests/test_status.py
from shop.status import Status, can_cancel


def test_until_it_is_sent():
    assert can_cancel(Status.PAID)
    assert not can_cancel(Status.SENT)
""",
    "mocked-collaborator": """
--- shop/receipts.py
from shop.money import format_price


def send_receipt(mailer, order):
    if order.get("email"):
        mailer.send(order["email"], f"You paid {format_price(order['paid'])}")
--- tests/test_receipts.py
from unittest.mock import Mock

from shop.receipts import send_receipt


def test_sends():
    mailer = Mock()
    send_receipt(mailer, {"email": "ann@example.invalid", "paid": 250})
    mailer.send.assert_called_once_with("ann@example.invalid", "You paid $2.50")


def test_no_address():
    mailer = Mock()
    send_receipt(mailer, {"paid": 250})
    mailer.send.assert_not_called()
""",
    "injected-clock": """
--- shop/cache.py
import time


class Cache:
    def __init__(self, seconds, clock=lambda: time.monotonic()):
        self._seconds, self._clock, self._entries = seconds, clock, {}

    def put(self, key, value):
        self._entries[key] = (value, self._clock() + self._seconds)

    def get(self, key):
        value, expiry = self._entries.get(key, (None, 0))
        return value if self._clock() < expiry else None
--- tests/test_cache.py
from shop.cache import Cache


def test_expires():
    now = 100
    cache = Cache(10, clock=lambda: now)
    cache.put("tea", 250)
    assert cache.get("tea") == 250
    now = 110
    assert cache.get("tea") is None
""",
    "random-result": """
--- shop/vouchers.py
import secrets

ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"


def voucher_code(length=10):
    return "".join(secrets.choice(ALPHABET) for _ in range(length))
--- tests/test_vouchers.py
import re

from shop.vouchers import voucher_code


def test_is_easy_to_read():
    assert re.fullmatch("[A-HJKMNP-Z2-9]{10}", voucher_code())


def test_differs():
    assert len({voucher_code() for _ in range(20)}) == 20
""",
    "null-object": """
--- shop/coupons.py
class NoCoupon:
    def saving(self, cents):
        return 0


class PercentOff:
    def __init__(self, percent):
        self.percent = percent

    def saving(self, cents):
        return cents * self.percent // 100


def coupon(code):
    return PercentOff(10) if code == "WELCOME" else NoCoupon()
--- tests/test_coupons.py
from shop.coupons import coupon


def test_welcome():
    assert coupon("WELCOME").saving(1000) == 100


def test_unknown_code():
    assert coupon("NOPE").saving(1000) == 0
""",
    "registry-at-import": """
--- shop/formats.py
import json

FORMATS = {}


def register(name):
    def add(function):
        FORMATS[name] = function
        return function

    return add


@register("json")
def as_json(item):
    return json.dumps(item)


@register("text")
def as_text(item):
    return ", ".join(f"{key}: {value}" for key, value in item.items())
--- tests/test_formats.py
from shop.formats import FORMATS


def test_json():
    assert FORMATS["json"]({"price": 5}) == '{"price": 5}'


def test_text():
    assert FORMATS["text"]({"price": 5, "quantity": 2}) == "price: 5, quantity: 2"
""",
    "snapshot": """
--- shop/invoice.py
from shop.money import format_price


def invoice(items):
    return [f"{item['name']:<8}{format_price(item['price'])}" for item in items]
--- tests/invoice.snapshot
tea     $2.50
jam     $4.00
--- tests/test_invoice.py
from pathlib import Path

from shop.invoice import invoice


def test_invoice():
    lines = invoice([{"name": "tea", "price": 250}, {"name": "jam", "price": 400}])
    assert lines == Path(__file__).with_name("invoice.snapshot").read_text().splitlines()
""",
    "settings-from-environment": """
--- shop/settings.py
import os


def currency():
    return os.environ.get("SHOP_CURRENCY", "usd").upper()
--- tests/test_settings.py
from shop.settings import currency


def test_default(monkeypatch):
    monkeypatch.delenv("SHOP_CURRENCY", raising=False)
    assert currency() == "USD"


def test_set(monkeypatch):
    monkeypatch.setenv("SHOP_CURRENCY", "eur")
    assert currency() == "EUR"
""",
}
