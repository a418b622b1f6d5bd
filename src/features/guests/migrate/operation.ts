import * as z from 'zod';
import type { Operation } from '../../../jobs/operation.ts';
import { recover } from '../recover/index.ts';
import { type MigrateInput, migrate } from './selection.ts';

const work = z.union([recover.work, migrate.work]);

export const migrateOrRecover: Operation<MigrateInput & { recover?: boolean }, z.infer<typeof work>, object> = {
  work,
  onlyPerson: (input) => (input.recover ? recover.onlyPerson?.(input) : undefined),
  plan: (input, context) => (input.recover ? recover : migrate).plan(input, context),
  apply: (stored, job) => ('recoveries' in stored ? recover.apply(stored, job) : migrate.apply(stored, job)),
};
