/** The times in which one of the manual's edges applied. */
export class Spans {
  readonly #spans: { readonly from: number; to: number }[] = [];

  get isOpen(): boolean {
    return this.#spans.at(-1)?.to === Infinity;
  }

  mark(at: number, begins: boolean): void {
    if (begins) this.#spans.push({ from: at, to: Infinity });
    else this.#spans.at(-1).to = at;
  }

  touch(from: number, to: number): boolean {
    return this.#spans.some((span) => span.from <= to && from <= span.to);
  }
}
