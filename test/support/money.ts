/** A user's own class. Its `cents` may be anything that can be stored. */
export class Money {
  constructor(cents) {
    this.cents = cents;
  }
}

export const types = {
  Money: {
    is: (value) => value instanceof Money,
    encode: ({ cents }) => cents,
    decode: (cents) => new Money(cents),
  },
};
