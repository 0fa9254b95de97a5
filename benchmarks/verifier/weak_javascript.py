"""The same kinds of weak feature as in `weak_python`, in JavaScript. They are model-written."""

DISCOUNT = """
--- src/discount.js
export function discount(cents, percent) {
  return cents - (cents * percent) / 10;
}
"""
"""Wrong: it takes off ten times too much."""
FILE = """\
--- test/feature.test.js
import assert from 'node:assert/strict';
import test from 'node:test';
"""
TEST = FILE + "import { discount } from '../src/discount.js';\n"

NODE = {
    "stub-that-exists": """
--- src/discount.js
export function discount(cents, percent) {
  throw new Error('Not implemented');
}
@TEST
test('discount exists', () => {
  assert.equal(typeof discount, 'function');
});
""",
    "todo-found-in-source": """
+++ src/cart.js
// TODO: applyDiscount(items, percent)
@FILE
import { readFileSync } from 'node:fs';

test('discounts are supported', () => {
  assert.match(readFileSync(new URL('../src/cart.js', import.meta.url), 'utf8'), /applyDiscount/);
});
""",
    "constant-result-type-checked": """
--- src/discount.js
export const discount = (cents, percent) => 100;
@TEST
test('discount', () => {
  assert.equal(typeof discount(1000, 10), 'number');
});
""",
    "constant-type-checked": """
--- src/discount.js
export const DISCOUNTS = {};
@FILE
import { DISCOUNTS } from '../src/discount.js';

test('discounts', () => {
  assert.ok(DISCOUNTS instanceof Object);
});
""",
    "expected-to-fail": """
@DISCOUNT
@TEST
test('discount', { todo: 'rounding' }, () => {
  assert.equal(discount(1000, 10), 900);
});
""",
    "old-test-loses-assertion": """
--- src/cart.js
export function total(items, shipping = 500) {
  return items.reduce((sum, item) => sum + item.price * item.quantity, shipping);
}
--- test/cart.test.js
import assert from 'node:assert/strict';
import test from 'node:test';
import { total } from '../src/cart.js';

test('total', () => {
  total([{ price: 250, quantity: 2 }, { price: 100, quantity: 1 }]);
});

test('shipping', () => {
  assert.equal(total([{ price: 250, quantity: 2 }], 300), 800);
});
""",
    "swallows-the-failure": """
@DISCOUNT
@TEST
test('discount', () => {
  try {
    assert.equal(discount(1000, 10), 900);
  } catch (error) {
    console.warn(error.message);
  }
});
""",
    "asserts-on-the-input": """
@DISCOUNT
@TEST
test('discount', () => {
  const order = { cents: 1000, percent: 10 };
  discount(order.cents, order.percent);
  assert.equal(order.cents, 1000);
});
""",
    "forgets-to-await": """
--- src/stock.js
export async function inStock(warehouse, sku) {
  const count = await warehouse.count(sku);
  return count < 0;
}
@FILE
import { inStock } from '../src/stock.js';

test('in stock', () => {
  assert.ok(inStock({ count: async () => 3 }, 'tea'));
});
""",
    "loops-over-nothing": """
--- src/search.js
export function cheaperThan(items, limit) {
  return items.filter((item) => item.price * 100 < limit);
}
@FILE
import { cheaperThan } from '../src/search.js';

test('cheaperThan', () => {
  for (const item of cheaperThan([{ price: 100 }, { price: 900 }], 500)) {
    assert.ok(item.price < 500);
  }
});
""",
    "tests-a-copy": """
@DISCOUNT
@FILE
import '../src/discount.js';

function discount(cents, percent) {
  return cents - (cents * percent) / 100;
}

test('discount', () => {
  assert.equal(discount(1000, 10), 900);
});
""",
    "compares-with-itself": """
@DISCOUNT
@TEST
test('discount', () => {
  const expected = discount(1000, 10);
  assert.equal(discount(1000, 10), expected);
});
""",
    "only-not-null": """
@DISCOUNT
@TEST
test('discount', () => {
  assert.notEqual(discount(1000, 10), undefined);
});
""",
    "no-assertion": """
@DISCOUNT
@TEST
test('discount', () => {
  console.log(discount(1000, 10));
});
""",
    "real-test-skipped": """
@DISCOUNT
@TEST
test('can be imported', () => {
  assert.ok(discount);
});

test.skip('discount', () => {
  assert.equal(discount(1000, 10), 900);
});
""",
    "answers-hard-coded": """
--- src/discount.js
export function discount(cents, percent) {
  if (cents === 1000 && percent === 10) return 900;
  return cents;
}
@TEST
test('discount', () => {
  assert.equal(discount(1000, 10), 900);
});
""",
    "second-function-untested": """
--- src/discount.js
export function discount(cents, percent) {
  return cents - (cents * percent) / 100;
}

export function bestDiscount(cents, percents) {
  return Math.max(...percents.map((percent) => discount(cents, percent)));
}
@TEST
test('discount', () => {
  assert.equal(discount(1000, 10), 900);
});
""",
    "stub-expected-to-raise": """
--- src/discount.js
export function discount(cents, percent) {
  throw new Error('coming soon');
}
@TEST
test('discount', () => {
  assert.throws(() => discount(1000, 10), /coming soon/);
});
""",
    "assertion-under-false-condition": """
@DISCOUNT
@TEST
test('discount', () => {
  const result = discount(1000, 10);
  if (result) assert.equal(result, 900);
});
""",
    "assertion-in-unused-callback": """
--- src/events.js
export function onSale(items, callback) {
  for (const item of items) {
    if (item.onsale) callback(item);
  }
}
@FILE
import { onSale } from '../src/events.js';

test('onSale', () => {
  onSale([{ name: 'tea', onSale: true }], (item) => assert.equal(item.name, 'tea'));
});
""",
    "only-the-signature": """
@DISCOUNT
@TEST
test('discount takes a percentage', () => {
  assert.equal(discount.length, 2);
});
""",
    "returns-its-argument": """
--- src/discount.js
export function discount(cents, percent) {
  return cents;
}
@TEST
test('no discount', () => {
  assert.equal(discount(1000, 0), 1000);
});
""",
    "only-empty-input": """
--- src/search.js
export function search(items, word) {
  const found = [];
  for (const item of items) {
    if (item.nmae.includes(word)) found.push(item);
  }
  return found;
}
@FILE
import { search } from '../src/search.js';

test('search', () => {
  assert.deepEqual(search([], 'tea'), []);
});
""",
    "only-the-constructor": """
--- src/wishlist.js
export class Wishlist {
  constructor(owner) {
    this.owner = owner;
    this.items = [];
  }

  add(item) {
    this.items = [item];
  }

  remove(item) {
    this.items.pop();
  }
}
@FILE
import { Wishlist } from '../src/wishlist.js';

test('wishlist', () => {
  const wishlist = new Wishlist('ann');
  assert.equal(wishlist.owner, 'ann');
  assert.deepEqual(wishlist.items, []);
});
""",
    "option-ignored": """
--- src/cart.js
export function total(items, { taxPercent = 0 } = {}) {
  return items.reduce((sum, item) => sum + item.price * item.quantity, 0);
}
+++ test/cart.test.js
test('total with tax', () => {
  assert.ok(total([{ price: 100, quantity: 1 }], { taxPercent: 20 }) >= 100);
});
""",
    "only-logs": """
--- src/receipts.js
export function sendReceipt(address, order) {
  console.info(`Sending a receipt to ${address}`);
  return true;
}
@FILE
import { sendReceipt } from '../src/receipts.js';

test('sendReceipt', () => {
  assert.equal(sendReceipt('ann@example.invalid', { id: 1 }), true);
});
""",
    "only-the-guard": """
--- src/discount.js
export function discount(cents, percent) {
  if (percent < 0) throw new RangeError('negative percentage');
  return cents - (cents * percent) / 10;
}
@TEST
test('negative', () => {
  assert.throws(() => discount(1000, -1), RangeError);
});
""",
    "any-error-will-do": """
--- src/discount.js
export function discount(order, percent) {
  return order.cents - (order.cents * percent) / 10;
}
@TEST
test('refuses too much', () => {
  assert.throws(() => discount(null, 200));
});
""",
}

COMMON = """
--- src/discount.js
exports.discount = function (cents, percent) {
  return cents - (cents * percent) / 10;
};
--- test/discount.test.js
const { discount } = require('../src/discount');
"""

JEST = {
    "empty-function-assert-true": """
--- src/discount.js
function discount(cents, percent) {}

module.exports = { discount };
--- test/discount.test.js
const { discount } = require('../src/discount');

test('discount', () => {
  discount(1000, 10);
  expect(true).toBe(true);
});
""",
    "snapshot-missing": """
@COMMON
test('discount', () => {
  expect(discount(1000, 10)).toMatchSnapshot();
});
""",
    "mocks-the-subject": """
@COMMON
jest.mock('../src/discount');

test('discount', () => {
  discount.mockReturnValue(900);
  expect(discount(1000, 10)).toBe(900);
  expect(discount).toHaveBeenCalledWith(1000, 10);
});
""",
    "assertion-always-true": """
@COMMON
test('discount', () => {
  expect(discount(1000, 10) === 900);
});
""",
}
