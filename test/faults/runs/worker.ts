import { runSequence } from './seed.ts';

export interface WorkerRequest {
  seed: number;
  scratch: string;
  withTrace: boolean;
}

process.on('message', ({ seed, scratch, withTrace }: WorkerRequest) => {
  // Most errors here are expected, and capturing their stacks is slow. A replay captures them.
  Error.stackTraceLimit = withTrace ? 20 : 0;
  void runSequence(seed, scratch, withTrace).then((verdict) => process.send?.(verdict));
});
process.on('disconnect', () => process.exit());
