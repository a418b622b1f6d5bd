/** The work can call `leave` to release its slot early. */
export type Limiter = <T>(work: (leave: () => void) => Promise<T>) => Promise<T>;

/** Runs at most `slots` pieces of work at once, in order of arrival. */
export function limiter(slots: number): Limiter {
  const waiting: (() => void)[] = [];
  let free = slots;
  return async (work) => {
    if (free > 0) free--;
    else await new Promise<void>((admit) => waiting.push(admit));
    let hasLeft = false;
    const leave = (): void => {
      if (hasLeft) return;
      hasLeft = true;
      const next = waiting.shift();
      if (next) next();
      else free++;
    };
    try {
      return await work(leave);
    } finally {
      leave();
    }
  };
}

/** Like `Promise.all` over `items`, but bounded, and it throws only after all work has ended. */
export async function mapLimited<T, R>(
  items: readonly T[],
  slots: number,
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  const limit = limiter(slots);
  const settled = await Promise.allSettled(items.map((item) => limit(() => work(item))));
  return settled.map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}
