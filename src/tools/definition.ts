import * as z from 'zod';
import type { Effect } from '../guard/effects.ts';
import type { Context } from '../ops/context.ts';
import type { Jobs } from '../ops/jobs/jobs.ts';
import type { AnyOperation } from '../ops/jobs/run.ts';
import type { Operation, Result } from '../ops/operation.ts';
import { dryRun, timeout, waiterFor } from './parameters.ts';
import type { View } from './view.ts';

/** One call, as a tool sees it. Its `api` only reads: changes go through `jobs`. */
export interface Call extends Context {
  readonly caller: string;
  readonly began: number;
  readonly jobs: Jobs;
  toolNamed(name: string): Tool | undefined;
}

export interface Answer {
  result: Result;
  view: View;
}

interface Description {
  name: `pve_${string}`;
  title: string;
  description: string;
  view: View;
}

export interface Tool extends Description {
  /** What the tool is of no use without. It decides whether the tool is offered; the guard judges each request. */
  effects: readonly Effect[];
  destructive: boolean;
  idempotent: boolean;
  input: z.ZodObject;
  operation?: AnyOperation;
  /** Takes what `input` has parsed. */
  run(input: unknown, call: Call): Promise<Answer>;
}

type Input<Shape extends z.ZodRawShape> = z.output<z.ZodObject<Shape>>;

interface Reading<Shape extends z.ZodRawShape> extends Description {
  parameters: Shape;
  /** Gives the fields of the result, or a whole answer in another tool's view. */
  read(input: Input<Shape>, call: Call): Promise<{ fields: object } | Answer>;
}

export function defineReading<Shape extends z.ZodRawShape>(definition: Reading<Shape>): Tool {
  return {
    ...definition,
    effects: ['read'],
    destructive: false,
    idempotent: true,
    input: z.strictObject(definition.parameters),
    async run(input, call) {
      const answer = await definition.read(input as Input<Shape>, call);
      return 'fields' in answer ? { result: { status: 'done', ...answer.fields }, view: definition.view } : answer;
    },
  };
}

interface Changing<Shape extends z.ZodRawShape, Work> extends Description {
  effects: readonly Effect[];
  destructive: boolean;
  idempotent: boolean;
  parameters: Shape;
  operation: Operation<NoInfer<Input<Shape>>, Work, object>;
}

/** Adds `dry_run` and `timeout`, and runs the operation as a job. */
export function defineChange<Shape extends z.ZodRawShape, Work>(definition: Changing<Shape, Work>): Tool {
  const operation = definition.operation as AnyOperation;
  const { view } = definition;
  return {
    ...definition,
    operation,
    input: z.strictObject({ ...definition.parameters, timeout, dry_run: dryRun }),
    async run(parsed, call) {
      const { dry_run, timeout: seconds, ...input } = parsed as { dry_run?: boolean; timeout?: number };
      if (!dry_run)
        return {
          view,
          result: await call.jobs.start(definition.name, operation, input, waiterFor(call, seconds, true)),
        };
      const { steps } = await operation.plan(input, call);
      return { view, result: { status: 'planned', plan: steps.map((step) => ({ ...step, request: undefined })) } };
    },
  };
}
