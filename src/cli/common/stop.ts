/** Long enough for a request in flight to be answered and recorded. */
const GRACE_MS = 5000;

/** Runs `cleanUp` and exits when a signal arrives. Returns a function that stops the process in the same way. */
export function onStop(cleanUp: () => Promise<void>, graceMs = GRACE_MS): () => void {
  let stopping = false;
  const stop = (): void => {
    if (stopping) return;
    stopping = true;
    setTimeout(() => process.exit(), graceMs);
    void cleanUp().finally(() => process.exit());
  };
  process.once('SIGINT', stop).once('SIGTERM', stop);
  return stop;
}
