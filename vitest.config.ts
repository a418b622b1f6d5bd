import { existsSync } from 'node:fs';
import { defineConfig } from 'vitest/config';

/** These replace a module, which needs a module cache of their own. */
const ISOLATED = ['test/faults/full-disk.test.ts'];

const common = {
  setupFiles: 'test/support/seed.ts',
  testTimeout: 120_000,
  hookTimeout: 60_000,
  tags: [{ name: 'slow', description: 'Starts processes, sweeps many cases, or takes about a second or more.' }],
  // Syncing state folders to a disk would take much of the time.
  env: existsSync('/dev/shm') ? { PVE_TEST_SCRATCH: '/dev/shm' } : {},
};

export default defineConfig({
  test: {
    globalSetup: 'test/support/global-setup.ts',
    maxWorkers: '100%',
    coverage: { include: ['src/**/*.ts'], exclude: ['src/ui/**'], reporter: ['text-summary', 'html', 'lcovonly'] },
    projects: [
      {
        test: {
          ...common,
          name: 'shared',
          include: ['test/**/*.test.ts'],
          exclude: ['test/system/**', ...ISOLATED],
          isolate: false,
        },
      },
      { test: { ...common, name: 'isolated', include: ISOLATED } },
    ],
  },
});
