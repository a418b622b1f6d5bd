import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/faults/soak.ts'],
    // A sequence that hangs is ended by itself, with its seed.
    testTimeout: 0,
    disableConsoleIntercept: true,
  },
});
