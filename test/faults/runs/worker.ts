import { runSequence } from './seed.ts';

export interface Order {
  seed: number;
  scratch: string;
  withStory: boolean;
}

process.on('message', ({ seed, scratch, withStory }: Order) => {
  // Most errors here are expected, and capturing their stacks is slow. A replay captures them.
  Error.stackTraceLimit = withStory ? 20 : 0;
  void runSequence(seed, scratch, withStory).then((verdict) => process.send?.(verdict));
});
process.on('disconnect', () => process.exit());
