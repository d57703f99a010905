export interface Gate {
  /** Resolves once the gate is open. */
  wait(): Promise<void>;
  open(): void;
  /** Resolves once somebody has called `wait`. */
  reached: Promise<void>;
}

/** Holds one side of a race at a known step until the test lets it go on. */
export function gate(): Gate {
  let open!: () => void;
  let reach!: () => void;
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  const reached = new Promise<void>((resolve) => {
    reach = resolve;
  });
  return {
    wait() {
      reach();
      return opened;
    },
    open: () => open(),
    reached,
  };
}
