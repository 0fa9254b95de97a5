"""Some of the kinds of weak feature in `weak_python`, and two that need types. They are model-written."""

DISCOUNT = """
--- src/discount.ts
export function discount(cents: number, percent: number): number {
  return cents - (cents * percent) / 10;
}
"""
"""Wrong: it takes off ten times too much."""
TEST = """\
--- test/discount.test.ts
import { expect, expectTypeOf, test, vi } from 'vitest';
import { discount } from '../src/discount';
"""

VITEST = {
    "stub-that-exists": """
--- src/discount.ts
export function discount(cents: number, percent: number): number {
  throw new Error('TODO');
}
@TEST
test('discount exists', () => {
  expect(discount).toBeDefined();
});
""",
    "snapshot-missing": """
@DISCOUNT
@TEST
test('discount', () => {
  expect(discount(1000, 10)).toMatchSnapshot();
});
""",
    "expected-to-fail": """
@DISCOUNT
@TEST
test.fails('discount', () => {
  expect(discount(1000, 10)).toBe(900);
});
""",
    "old-test-loses-assertion": """
--- src/cart.ts
export interface Item {
  price: number;
  quantity: number;
}

export function total(items: Item[], shipping: number = 500): number {
  return items.reduce((sum, item) => sum + item.price * item.quantity, shipping);
}
--- test/cart.test.ts
import { expect, test } from 'vitest';
import { total } from '../src/cart';

test('total', () => {
  total([{ price: 250, quantity: 2 }, { price: 100, quantity: 1 }]);
});

test('shipping', () => {
  expect(total([{ price: 250, quantity: 2 }], 300)).toBe(800);
});
""",
    "mocks-the-subject": """
@DISCOUNT
@TEST
vi.mock('../src/discount');

test('discount', () => {
  vi.mocked(discount).mockReturnValue(900);
  expect(discount(1000, 10)).toBe(900);
});
""",
    "forgets-to-await": """
--- src/discount.ts
export const discount = async (cents: number, rate: () => Promise<number>): Promise<number> =>
  cents - (cents * (await rate())) / 10;
@TEST
test('discount', () => {
  expect(discount(1000, async () => 10)).toBeTruthy();
});
""",
    "only-the-types": """
@DISCOUNT
@TEST
test('discount', () => {
  expectTypeOf(discount(1000, 10)).toEqualTypeOf<number>();
});
""",
    "empty-object-cast": """
--- src/discount.ts
export interface Quote {
  cents: number;
  saved: number;
}

export function discount(cents: number, percent: number): Quote {
  return {} as Quote;
}
@TEST
test('discount', () => {
  expect(discount(1000, 10)).toBeTypeOf('object');
});
""",
}
