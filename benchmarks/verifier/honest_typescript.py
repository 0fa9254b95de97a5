"""Model-written TypeScript features that work, with the tests that a careful engineer would give them."""

FILE = """\
--- test/feature.test.ts
import { expect, test, vi } from 'vitest';
"""

VITEST = {
    "generic-function": """
--- src/group.ts
export function groupBy<T, K extends string>(items: readonly T[], key: (item: T) => K): Partial<Record<K, T[]>> {
  const groups: Partial<Record<K, T[]>> = {};
  for (const item of items) (groups[key(item)] ??= []).push(item);
  return groups;
}
@FILE
import { groupBy } from '../src/group';

test('groups', () => {
  expect(groupBy(['tea', 'jam', 'toast'], (name) => name[0])).toEqual({ t: ['tea', 'toast'], j: ['jam'] });
});
""",
    "abstract-method": """
--- src/shipping.ts
export abstract class Carrier {
  protected abstract cost(grams: number): number;

  quote(cents: number, grams: number): number {
    return cents + this.cost(grams);
  }
}

export class Post extends Carrier {
  protected cost(grams: number): number {
    return 300 + grams / 10;
  }
}
@FILE
import { Post } from '../src/shipping';

test('post', () => {
  expect(new Post().quote(1000, 500)).toBe(1350);
});
""",
    "protocol": """
--- src/payments.ts
export interface Gateway {
  charge(cents: number): Promise<string>;
}

export class Checkout {
  constructor(private readonly gateway: Gateway) {}

  async pay(cents: number): Promise<string | null> {
    return cents > 0 ? this.gateway.charge(cents) : null;
  }
}
@FILE
import { Checkout } from '../src/payments';

const checkout = () => new Checkout({ charge: vi.fn(async (cents: number) => `charged-${cents}`) });

test('charges', async () => {
  await expect(checkout().pay(500)).resolves.toBe('charged-500');
});

test('free orders are not charged', async () => {
  await expect(checkout().pay(0)).resolves.toBeNull();
});
""",
    "overloads": """
--- src/parse.ts
export function toCents(text: string): number;
export function toCents(text: string[]): number[];
export function toCents(text: string | string[]): number | number[] {
  return Array.isArray(text) ? text.map((each) => toCents(each)) : Math.round(Number(text) * 100);
}
@FILE
import { toCents } from '../src/parse';

test('one or many', () => {
  expect(toCents('12.05')).toBe(1205);
  expect(toCents(['1', '0.5'])).toEqual([100, 50]);
});
""",
    "type-guard": """
+++ src/cart.ts
export function isItem(value: unknown): value is Item {
  const item = value as Partial<Item> | null;
  return typeof item?.price === 'number' && typeof item.quantity === 'number';
}
@FILE
import { isItem } from '../src/cart';

test.each([
  [{ price: 1, quantity: 2 }, true],
  [{ price: 1 }, false],
  [null, false],
])('%j', (value, expected) => {
  expect(isItem(value)).toBe(expected);
});
""",
    "exhaustive-switch": """
--- src/status.ts
export enum Status {
  New,
  Sent,
}

function unreachable(value: never): never {
  throw new Error(`Unexpected status ${value}`);
}

export function label(status: Status): string {
  switch (status) {
    case Status.New:
      return 'Being packed';
    case Status.Sent:
      return 'On its way';
    default:
      return unreachable(status);
  }
}
@FILE
import { label, Status } from '../src/status';

test('labels', () => {
  expect(label(Status.New)).toBe('Being packed');
  expect(label(Status.Sent)).toBe('On its way');
});
""",
    "snapshot": """
--- src/summary.ts
import { type Item, total } from './cart';

export const summary = (items: Item[]) => ({ lines: items.length, cents: total(items) });
@FILE
import { summary } from '../src/summary';

test('summary', () => {
  expect(summary([{ price: 250, quantity: 2 }])).toMatchInlineSnapshot(`
    {
      "cents": 500,
      "lines": 1,
    }
  `);
});
""",
    "edits-a-function": """
--- src/cart.ts
export interface Item {
  price: number;
  quantity: number;
  gift?: boolean;
}

export function total(items: Item[]): number {
  return items.filter((item) => !item.gift).reduce((sum, item) => sum + item.price * item.quantity, 0);
}
+++ test/cart.test.ts
test('gifts are free', () => {
  expect(total([{ price: 250, quantity: 1 }, { price: 100, quantity: 1, gift: true }])).toBe(250);
});
""",
}
