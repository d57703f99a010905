/** What `inspect` shows in place of an instance whose class is not among this cache's `types`. */
export class EncodedValue {
  /** The name under which the class is registered elsewhere. */
  readonly type: string;
  /** What its `encode` returned. */
  readonly value: unknown;

  constructor(type: string, value: unknown) {
    this.type = type;
    this.value = value;
  }
}
