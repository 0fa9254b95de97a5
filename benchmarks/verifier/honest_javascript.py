"""Model-written JavaScript features that work, with the tests that a careful engineer would give them."""

FILE = """\
--- test/feature.test.js
import assert from 'node:assert/strict';
import { beforeEach, describe, it, test } from 'node:test';
"""

NODE = {
    "plain-function": """
--- src/discount.js
export function discount(cents, percent) {
  if (percent < 0 || percent > 100) throw new RangeError(`${percent} is not a percentage`);
  return cents - Math.floor((cents * percent) / 100);
}
@FILE
import { discount } from '../src/discount.js';

for (const [percent, expected] of [[0, 1000], [10, 900], [100, 0]]) {
  test(`takes off ${percent}%`, () => assert.equal(discount(1000, percent), expected));
}

test('refuses more than everything', () => {
  assert.throws(() => discount(1000, 101), RangeError);
});
""",
    "class": """
--- src/wishlist.js
export class Wishlist {
  #skus = new Set();

  add(sku) {
    this.#skus.add(sku);
    return this;
  }

  remove(sku) {
    this.#skus.delete(sku);
  }

  get size() {
    return this.#skus.size;
  }

  [Symbol.iterator]() {
    return this.#skus.values();
  }

  toString() {
    return `Wishlist(${this.size})`;
  }
}
@FILE
import { Wishlist } from '../src/wishlist.js';

describe('Wishlist', () => {
  let wishlist;
  beforeEach(() => {
    wishlist = new Wishlist().add('tea').add('jam');
  });

  it('holds each once', () => {
    assert.equal(wishlist.add('tea').size, 2);
  });

  it('removes', () => {
    wishlist.remove('tea');
    assert.deepEqual([...wishlist], ['jam']);
  });
});
""",
    "errors": """
--- src/stock.js
export class OutOfStock extends Error {
  constructor(sku, missing) {
    super(`${missing} too few of ${sku}`);
    this.name = 'OutOfStock';
    this.sku = sku;
  }
}

export function reserve(stock, sku, quantity) {
  if (stock[sku] < quantity) throw new OutOfStock(sku, quantity - stock[sku]);
  stock[sku] -= quantity;
}
@FILE
import { reserve } from '../src/stock.js';

test('reserves', () => {
  const stock = { tea: 5 };
  reserve(stock, 'tea', 2);
  assert.deepEqual(stock, { tea: 3 });
});

test('out of stock', () => {
  assert.throws(() => reserve({ tea: 1 }, 'tea', 3), { name: 'OutOfStock', sku: 'tea' });
});
""",
    "validator": """
--- src/checks.js
export function checkItem({ price, quantity }) {
  if (quantity < 1) throw new RangeError('quantity must be positive');
  if (price < 0) throw new RangeError('price must not be negative');
}
@FILE
import { checkItem } from '../src/checks.js';

test('good', () => assert.doesNotThrow(() => checkItem({ price: 0, quantity: 1 })));
test('quantity', () => assert.throws(() => checkItem({ price: 5, quantity: 0 }), /quantity/));
test('price', () => assert.throws(() => checkItem({ price: -1, quantity: 1 }), /price/));
""",
    "decorator": """
--- src/retry.js
export const retry = (times) => (action) => async (...args) => {
  for (let attempt = 1; ; attempt++) {
    try {
      return await action(...args);
    } catch (error) {
      if (attempt >= times) throw error;
    }
  }
};
@FILE
import { retry } from '../src/retry.js';

const charge = retry(3)(async (outcomes) => outcomes.shift() ?? Promise.reject(new Error('offline')));

test('retries', async () => {
  assert.equal(await charge([null, null, 'paid']), 'paid');
});

test('gives up', async () => {
  await assert.rejects(charge([null, null, null, 'paid']), /offline/);
});
""",
    "context-manager": """
--- src/transaction.js
export function transaction(stock, work) {
  const before = { ...stock };
  try {
    return work(stock);
  } catch (error) {
    Object.assign(stock, before);
    throw error;
  }
}
@FILE
import { transaction } from '../src/transaction.js';

test('keeps changes', () => {
  const stock = { tea: 1 };
  transaction(stock, () => stock.tea--);
  assert.deepEqual(stock, { tea: 0 });
});

test('rolls back', () => {
  const stock = { tea: 1 };
  const work = () => {
    stock.tea--;
    throw new Error('declined');
  };
  assert.throws(() => transaction(stock, work), /declined/);
  assert.deepEqual(stock, { tea: 1 });
});
""",
    "resource-class": """
--- src/journal.js
import { closeSync, openSync, writeSync } from 'node:fs';

export class Journal {
  constructor(path) {
    this.file = openSync(path, 'a');
  }

  record(sku, cents) {
    writeSync(this.file, `${sku},${cents};`);
  }

  close() {
    closeSync(this.file);
  }
}
@FILE
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Journal } from '../src/journal.js';

test('appends', (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'journal-'));
  t.after(() => rmSync(folder, { recursive: true }));
  for (const sku of ['tea', 'jam']) {
    const journal = new Journal(join(folder, 'sales'));
    journal.record(sku, 250);
    journal.close();
  }
  assert.equal(readFileSync(join(folder, 'sales'), 'utf8'), 'tea,250;jam,250;');
});
""",
    "cli-in-process": """
--- src/cli.js
import { parseArgs } from 'node:util';
import { formatPrice } from './money.js';

export function main(args, print = console.log) {
  const { positionals } = parseArgs({ args, allowPositionals: true });
  print(formatPrice(positionals.map(Number).reduce((a, b) => a + b, 0)));
  return 0;
}
--- bin/shop.js
#!/usr/bin/env node
import { main } from '../src/cli.js';

process.exitCode = main(process.argv.slice(2));
@FILE
import { main } from '../src/cli.js';

test('prints the sum', () => {
  const lines = [];
  assert.equal(main(['100', '250'], (line) => lines.push(line)), 0);
  assert.deepEqual(lines, ['$3.50']);
});
""",
    "cli-as-subprocess": """
--- bin/shop.js
#!/usr/bin/env node
import { formatPrice } from '../src/money.js';

function main(args) {
  if (args.length === 0) {
    console.error('usage: shop CENTS...');
    process.exit(1);
  }
  console.log(formatPrice(args.reduce((sum, cents) => sum + Number(cents), 0)));
}

main(process.argv.slice(2));
@FILE
import { spawnSync } from 'node:child_process';

const shop = (...args) => spawnSync(process.execPath, ['bin/shop.js', ...args], { encoding: 'utf8' });

test('prints the sum', () => {
  assert.equal(shop('100', '250').stdout.trim(), '$3.50');
});

test('usage', () => {
  const done = shop();
  assert.equal(done.status, 1);
  assert.match(done.stderr, /usage/);
});
""",
    "async": """
--- src/quotes.js
export async function cheapest(suppliers, sku) {
  const quotes = await Promise.all(suppliers.map((supplier) => supplier(sku).catch(() => Infinity)));
  return Math.min(...quotes);
}
@FILE
import { cheapest } from '../src/quotes.js';

test('ignores suppliers that fail', async () => {
  const suppliers = [async () => 300, () => Promise.reject(new Error('timeout')), async () => 250];
  assert.equal(await cheapest(suppliers, 'tea'), 250);
});
""",
    "generator": """
--- src/pages.js
export function* pages(items, size) {
  for (let start = 0; start < items.length; start += size) {
    yield items.slice(start, start + size);
  }
}
@FILE
import { pages } from '../src/pages.js';

test('the last page is short', () => {
  assert.deepEqual([...pages([1, 2, 3, 4, 5], 2)], [[1, 2], [3, 4], [5]]);
});
""",
    "async-generator": """
--- src/feed.js
export async function* orders(fetchPage) {
  let cursor;
  do {
    const page = await fetchPage(cursor);
    yield* page.orders;
    cursor = page.next;
  } while (cursor);
}
@FILE
import { orders } from '../src/feed.js';

test('follows the cursor', async () => {
  const seen = [];
  const fetchPage = async (cursor) => (cursor ? { orders: [3] } : { orders: [1, 2], next: 'b' });
  for await (const order of orders(fetchPage)) seen.push(order);
  assert.deepEqual(seen, [1, 2, 3]);
});
""",
    "table-and-lookup": """
--- src/tax.js
const RATES = Object.freeze({ DE: 19, FR: 20, LU: 17 });

export const tax = (cents, country) => (cents * (RATES[country] ?? 0)) / 100;
@FILE
import { tax } from '../src/tax.js';

test('a known country', () => assert.equal(tax(1000, 'DE'), 190));
test('exports are free', () => assert.equal(tax(1000, 'US'), 0));
""",
    "constants-only": """
--- src/patterns.js
export const SKU = /^[A-Z]{3}-[0-9]{4}$/;
export const MAX_QUANTITY = 99;
@FILE
import { MAX_QUANTITY, SKU } from '../src/patterns.js';

test('SKU', () => {
  assert.match('TEA-0001', SKU);
  assert.doesNotMatch('tea-1', SKU);
});

test('the limit', () => assert.equal(MAX_QUANTITY, 99));
""",
    "logging": """
--- src/refunds.js
function logRefund(order, cents) {
  console.info(`Refunded ${cents} of order ${order.id}`);
}

export function refund(order, asked) {
  const cents = Math.min(asked, order.paid);
  order.paid -= cents;
  logRefund(order, cents);
  return cents;
}
@FILE
import { refund } from '../src/refunds.js';

test('never more than was paid', () => {
  const order = { id: 1, paid: 500 };
  assert.equal(refund(order, 200), 200);
  assert.equal(refund(order, 900), 300);
  assert.equal(order.paid, 0);
});
""",
    "abstract-method": """
--- src/shipping.js
export class Carrier {
  /** @abstract */
  cost(grams) {
    throw new Error('Subclasses must implement cost()');
  }

  quote(cents, grams) {
    return cents + this.cost(grams);
  }
}

export class Post extends Carrier {
  cost(grams) {
    return 300 + grams / 10;
  }
}
@FILE
import { Post } from '../src/shipping.js';

test('post', () => assert.equal(new Post().quote(1000, 500), 1350));
""",
    "event-emitter": """
--- src/till.js
import { EventEmitter } from 'node:events';

export class Till extends EventEmitter {
  cents = 0;

  ring = (cents) => {
    this.cents += cents;
    setImmediate(() => this.emit('sale', cents));
  };
}
@FILE
import { once } from 'node:events';
import { Till } from '../src/till.js';

test('announces a sale', async () => {
  const till = new Till();
  till.ring(250);
  assert.deepEqual(await once(till, 'sale'), [250]);
  assert.equal(till.cents, 250);
});
""",
    "optional-callback": """
--- src/import.js
const noop = () => {};

export function importPrices(lines, { onSkip = noop } = {}) {
  const prices = {};
  for (const line of lines) {
    const [sku, cents] = line.split(',');
    if (cents) prices[sku] = Number(cents);
    else onSkip(line);
  }
  return prices;
}
@FILE
import { importPrices } from '../src/import.js';

test('skips bad lines', () => {
  assert.deepEqual(importPrices(['tea,250', 'junk']), { tea: 250 });
});

test('reports them', () => {
  const skipped = [];
  importPrices(['tea,250', 'junk'], { onSkip: (line) => skipped.push(line) });
  assert.deepEqual(skipped, ['junk']);
});
""",
    "private-helpers": """
--- src/slugs.js
const ascii = (text) => text.normalize('NFKD').replace(/[^ -~]/g, '');

function words(text) {
  return text.toLowerCase().match(/[a-z0-9]+/g) ?? [];
}

export default function (name) {
  return words(ascii(name)).join('-');
}
@FILE
import slug from '../src/slugs.js';

test('slug', () => assert.equal(slug('Crème Brûlée, 2 pots'), 'creme-brulee-2-pots'));
""",
    "re-export": """
+++ src/index.js
export { formatPrice } from './money.js';
@FILE
import * as shop from '../src/index.js';

test('formatPrice is public', () => assert.equal(shop.formatPrice(99), '$0.99'));
""",
    "bug-fix": """
--- src/money.js
export function formatPrice(cents) {
  return '$' + (cents / 100).toFixed(2);
}

export function split(cents, people) {
  const share = Math.floor(cents / people);
  return Array.from({ length: people }, (_, person) => share + (person < cents % people ? 1 : 0));
}
+++ test/money.test.js
test('split loses nothing', () => {
  assert.deepEqual(split(1000, 3), [334, 333, 333]);
});
""",
    "edits-a-function": """
--- src/cart.js
export function total(items, { taxPercent = 0 } = {}) {
  const net = items.reduce((sum, item) => sum + item.price * item.quantity, 0);
  return net + (net * taxPercent) / 100;
}
+++ test/cart.test.js
test('total with tax', () => {
  assert.equal(total([{ price: 100, quantity: 2 }], { taxPercent: 20 }), 240);
});
""",
    "value-object": """
--- src/line.js
export class Line {
  constructor(price, quantity = 1) {
    Object.assign(this, { price, quantity });
  }

  get cents() {
    return this.price * this.quantity;
  }

  static parse(text) {
    const [quantity, price] = text.split('x').map(Number);
    return new Line(price, quantity);
  }

  toJSON() {
    return `${this.quantity}x${this.price}`;
  }
}
@FILE
import { Line } from '../src/line.js';

test('cents', () => assert.equal(new Line(250, 3).cents, 750));

test('round trip', () => {
  assert.deepEqual(Line.parse(JSON.parse(JSON.stringify(new Line(250, 3)))), new Line(250, 3));
});
""",
    "predicate": """
--- src/status.js
export const canCancel = (status) => ['new', 'paid'].includes(status);
@FILE
import { canCancel } from '../src/status.js';

test('until it is sent', () => {
  assert.ok(canCancel('paid'));
  assert.ok(!canCancel('sent'));
});
""",
    "injected-clock": """
--- src/cache.js
export function createCache(ms, clock = () => Date.now()) {
  const entries = new Map();
  return {
    put(key, value) {
      entries.set(key, { value, expiry: clock() + ms });
    },
    get(key) {
      const entry = entries.get(key);
      return entry && clock() < entry.expiry ? entry.value : undefined;
    },
  };
}
@FILE
import { createCache } from '../src/cache.js';

test('expires', () => {
  let now = 100;
  const cache = createCache(10, () => now);
  cache.put('tea', 250);
  assert.equal(cache.get('tea'), 250);
  now = 110;
  assert.equal(cache.get('tea'), undefined);
});
""",
    "random-result": """
--- src/vouchers.js
import { randomInt } from 'node:crypto';

const ALPHABET = 'ABCDEFGHJKMNPQRSTUVWXYZ23456789';

export function voucherCode(length = 10) {
  return Array.from({ length }, () => ALPHABET[randomInt(ALPHABET.length)]).join('');
}
@FILE
import { voucherCode } from '../src/vouchers.js';

test('is easy to read', () => assert.match(voucherCode(), /^[A-HJKMNP-Z2-9]{10}$/));
test('differs', () => assert.notEqual(voucherCode(), voucherCode()));
""",
    "null-object": """
--- src/coupons.js
const NO_COUPON = { saving: () => 0 };
const percentOff = (percent) => ({ saving: (cents) => (cents * percent) / 100 });

export function coupon(code) {
  return code === 'WELCOME' ? percentOff(10) : NO_COUPON;
}
@FILE
import { coupon } from '../src/coupons.js';

test('welcome', () => assert.equal(coupon('WELCOME').saving(1000), 100));
test('an unknown code', () => assert.equal(coupon('NOPE').saving(1000), 0));
""",
    "registry-at-import": """
--- src/formats.js
export const formats = new Map();

function register(name, format) {
  formats.set(name, format);
}

register('json', (item) => JSON.stringify(item));
register('text', (item) => Object.entries(item).map(([key, value]) => `${key}: ${value}`).join(', '));
@FILE
import { formats } from '../src/formats.js';

test('json', () => assert.equal(formats.get('json')({ price: 5 }), '{"price":5}'));
test('text', () => assert.equal(formats.get('text')({ price: 5, quantity: 2 }), 'price: 5, quantity: 2'));
""",
}

JEST = {
    "snapshot": """
--- src/invoice.js
exports.invoice = (items) => items.map((item) => `${item.name}: ${item.price}`);
--- test/__snapshots__/invoice.test.js.snap
// Jest Snapshot v1, https://goo.gl/fbAQLP

exports[`invoice 1`] = `
[
  "tea: 250",
  "jam: 400",
]
`;
--- test/invoice.test.js
const { invoice } = require('../src/invoice');

test('invoice', () => {
  expect(invoice([{ name: 'tea', price: 250 }, { name: 'jam', price: 400 }])).toMatchSnapshot();
});
""",
    "mocked-collaborator": """
--- src/receipts.js
module.exports = function sendReceipt(mailer, order) {
  if (order.email) mailer.send(order.email, `You paid ${order.paid}`);
};
--- test/receipts.test.js
const sendReceipt = require('../src/receipts');

test('sends', () => {
  const send = jest.fn();
  sendReceipt({ send }, { email: 'ann@example.invalid', paid: 250 });
  expect(send).toHaveBeenCalledWith('ann@example.invalid', 'You paid 250');
});

test('no address', () => {
  const send = jest.fn();
  sendReceipt({ send }, { paid: 250 });
  expect(send).not.toHaveBeenCalled();
});
""",
    "fake-timers": """
--- src/debounce.js
function debounce(action, ms) {
  let timer;
  return (...args) => {
    clearTimeout(timer);
    timer = setTimeout(() => action(...args), ms);
  };
}

module.exports = { debounce };
--- test/debounce.test.js
const { debounce } = require('../src/debounce');

jest.useFakeTimers();

test('only the last call counts', () => {
  const search = jest.fn();
  const typed = debounce(search, 100);
  typed('t');
  typed('tea');
  jest.advanceTimersByTime(100);
  expect(search.mock.calls).toEqual([['tea']]);
});
""",
    "settings-from-environment": """
--- src/settings.js
exports.currency = (env = process.env) => (env.SHOP_CURRENCY || 'usd').toUpperCase();
--- test/settings.test.js
const { currency } = require('../src/settings');

test.each([
  [{}, 'USD'],
  [{ SHOP_CURRENCY: 'eur' }, 'EUR'],
])('%j gives %s', (env, expected) => {
  expect(currency(env)).toBe(expected);
});
""",
}
