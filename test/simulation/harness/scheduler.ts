interface Task {
  readonly at: number;
  readonly order: number;
  run: (() => void) | undefined;
}

const STEPS_PER_TURN = 256;
const MAX_STEPS = 5_000_000;

const precedes = (a: Task, b: Task) => a.at < b.at || (a.at === b.at && a.order < b.order);

/** Virtual time. Runs one task at a time, with every promise callback that it causes, in a fixed order. */
export class Scheduler {
  /** True time in milliseconds, which no simulated process can see. */
  now = 0;
  readonly #heap: Task[] = [];
  readonly #urgent: (() => void)[] = [];
  #order = 0;

  after(ms: number, run: () => void): { cancel(): void } {
    const task: Task = { at: this.now + Math.max(0, ms), order: this.#order++, run };
    const heap = this.#heap;
    let place = heap.length;
    for (; place > 0 && precedes(task, heap[(place - 1) >> 1]); place = (place - 1) >> 1) {
      heap[place] = heap[(place - 1) >> 1];
    }
    heap[place] = task;
    return {
      cancel() {
        task.run = undefined;
      },
    };
  }

  /** Runs before any other task. */
  next(run: () => void): void {
    this.#urgent.push(run);
  }

  /** Runs tasks until `main` settles. Rejects if it never can, or if a task throws. */
  run<T>(main: () => Promise<T>, limitMs: number): Promise<T> {
    return new Promise((resolve, reject) => {
      let over = false;
      let steps = 0;
      const end = (settle: (outcome) => void) => (outcome: unknown) => {
        over = true;
        // One more turn, so that Node reports the last unhandled rejections first.
        setImmediate(settle, outcome);
      };
      const step = () => {
        if (over) return;
        try {
          if (++steps > MAX_STEPS || this.now > limitMs) throw new Error(`No end in sight at ${this.now} ms`);
          const run = this.#urgent.shift() ?? this.#takeEarliest();
          if (!run) throw new Error(`Deadlock at ${this.now} ms: nothing is left to happen`);
          run();
          if (steps % STEPS_PER_TURN === 0) queueSteps();
        } catch (error) {
          end(reject)(error);
        }
      };
      // Between two immediates Node runs all promise callbacks and looks for unhandled rejections.
      const queueSteps = () => {
        for (let i = 0; i < STEPS_PER_TURN; i++) setImmediate(step);
      };
      this.next(() => void main().then(end(resolve), end(reject)));
      queueSteps();
    });
  }

  #takeEarliest(): (() => void) | undefined {
    const heap = this.#heap;
    while (heap.length > 0) {
      const first = heap[0];
      const last = heap.pop() as Task;
      let place = 0;
      for (let child = 1; child < heap.length; child = 2 * place + 1) {
        if (child + 1 < heap.length && precedes(heap[child + 1], heap[child])) child++;
        if (!precedes(heap[child], last)) break;
        heap[place] = heap[child];
        place = child;
      }
      if (heap.length > 0) heap[place] = last;
      if (!first.run) continue;
      this.now = first.at;
      return first.run;
    }
    return undefined;
  }
}
