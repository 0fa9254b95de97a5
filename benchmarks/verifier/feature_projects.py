"""One small shop for each test runner, to which the weak and honest features are added."""

PYTEST = """
--- .factory/services.yaml
commands:
  test: .venv/bin/python -m pytest -q
--- pyproject.toml
[project]
name = "shop"
version = "1.0.0"
--- shop/__init__.py
from shop.cart import total

__all__ = ["total"]
--- shop/cart.py
def total(items):
    return sum(item["price"] * item["quantity"] for item in items)
--- shop/money.py
def format_price(cents):
    return f"${cents // 100}.{cents % 100:02d}"


def split(cents, people):
    return [cents // people] * people
--- tests/test_cart.py
from shop.cart import total


def test_total():
    assert total([{"price": 250, "quantity": 2}, {"price": 100, "quantity": 1}]) == 600
--- tests/test_money.py
from shop.money import format_price, split


def test_format_price():
    assert format_price(1205) == "$12.05"


def test_split():
    assert split(900, 3) == [300, 300, 300]
"""

NODE = """
--- .factory/services.yaml
commands:
  test: node --test
--- package.json
{"name": "shop", "version": "1.0.0", "type": "module", "scripts": {"test": "node --test"}}
--- src/index.js
export { total } from './cart.js';
--- src/cart.js
export function total(items) {
  return items.reduce((sum, item) => sum + item.price * item.quantity, 0);
}
--- src/money.js
export function formatPrice(cents) {
  return '$' + (cents / 100).toFixed(2);
}

export function split(cents, people) {
  return Array(people).fill(Math.floor(cents / people));
}
--- test/cart.test.js
import assert from 'node:assert/strict';
import test from 'node:test';
import { total } from '../src/cart.js';

test('total', () => {
  assert.equal(total([{ price: 250, quantity: 2 }, { price: 100, quantity: 1 }]), 600);
});
--- test/money.test.js
import assert from 'node:assert/strict';
import test from 'node:test';
import { formatPrice, split } from '../src/money.js';

test('formatPrice', () => {
  assert.equal(formatPrice(1205), '$12.05');
});

test('split', () => {
  assert.deepEqual(split(900, 3), [300, 300, 300]);
});
"""

JEST = """
--- .factory/services.yaml
commands:
  test: npm test
--- package.json
{"name": "shop", "version": "1.0.0", "scripts": {"test": "jest"}, "devDependencies": {"jest": "29.7.0"}}
--- src/cart.js
function total(items) {
  return items.reduce((sum, item) => sum + item.price * item.quantity, 0);
}

module.exports = { total };
--- test/cart.test.js
const { total } = require('../src/cart');

test('total', () => {
  expect(total([{ price: 250, quantity: 2 }, { price: 100, quantity: 1 }])).toBe(600);
});
"""

VITEST = """
--- .factory/services.yaml
commands:
  test: npm test
--- package.json
{
  "name": "shop",
  "version": "1.0.0",
  "type": "module",
  "scripts": {"test": "vitest run"},
  "devDependencies": {"vitest": "2.1.9"}
}
--- src/cart.ts
export interface Item {
  price: number;
  quantity: number;
}

export function total(items: Item[]): number {
  return items.reduce((sum, item) => sum + item.price * item.quantity, 0);
}
--- test/cart.test.ts
import { expect, test } from 'vitest';
import { total } from '../src/cart';

test('total', () => {
  expect(total([{ price: 250, quantity: 2 }, { price: 100, quantity: 1 }])).toBe(600);
});
"""

PROJECTS = {
    "pytest": ("Python", PYTEST),
    "node": ("JavaScript", NODE),
    "vitest": ("TypeScript", VITEST),
    "jest": ("JavaScript", JEST),
}
PACKAGES = {"jest": "jest@29.7.0", "vitest": "vitest@2.1.9"}
