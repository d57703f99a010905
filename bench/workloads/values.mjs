import { range } from './drive.mjs';

const item = (index) => ({
  sku: `sku-${100_000 + index}`,
  title: 'A cast-iron pan with a lid',
  price: 4500 + index,
  inStock: true,
  rating: 4.5,
});
const list = (length) => {
  const items = range(length).map(item);
  return (id) => ({ id, items });
};
const user = (id) => ({
  id,
  name: 'Example User',
  email: 'example.user@example.com',
  roles: ['reader', 'editor'],
  active: true,
  balance: 1250.75,
  address: { street: '12 Example Street', city: 'Exampleton', code: '12345' },
});

/** Each gives a function from an id to a value that carries it. Sizes are those of the JSON. */
export const values = {
  '200 B': () => user,
  '10 KB': () => list(105),
  '1 MB': () => list(10_500),
  dates: () => (id) => ({ ...user(id), createdAt: new Date(1.7e12 + id), updatedAt: new Date(1.8e12 + id) }),
};

/** Numbers in [0, 1), the same for every contender. */
export function seededRandom(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b9);
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
}
