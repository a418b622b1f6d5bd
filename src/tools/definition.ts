import * as z from 'zod';
import type { Effect } from '../core/policy.ts';
import type { Person } from '../guard/confirmation.ts';
import { redactFields } from '../guard/redaction.ts';
import { preview } from '../ops/change.ts';
import type { Context } from '../ops/context.ts';
import type { Jobs } from '../ops/jobs/jobs.ts';
import type { AnyOperation, Operation, Result } from '../ops/operation.ts';
import { confirm, dryRun, timeout, waiterFor } from './parameters.ts';
import type { View } from './view.ts';

/** One call, as a tool sees it. Its `api` only reads: changes go through `jobs`. */
export interface Call extends Context {
  readonly began: number;
  /** The cluster's name, where the server has several. */
  readonly cluster?: string;
  readonly jobs: Jobs;
  readonly person?: Person;
  /** The reply is not for a model, so far more fits in it. */
  readonly forDisplay?: boolean;
  /** Of a tool's two forms, the one that can change things. */
  changingTool(name: string): Promise<Tool | undefined>;
  offers(name: string): boolean;
}

export interface Answer {
  result: Result;
  view: View;
}

interface Description {
  name: `pve_${string}`;
  title: string;
  description: string;
  /** It is offered only with node SSH enabled. */
  overSsh?: boolean;
  /** It reads the outcome of a change, so its text begins with the status as a change's does. */
  givesOutcome?: boolean;
  view: View;
}

/** How a tool answers, on a server with several clusters, a call that names none. */
type Everywhere<Arguments> = {
  /** Describes `cluster`, by what its absence means. */
  without: string;
  /** If the answer has other fields than that of one cluster. */
  view?: View;
} & (
  | { read(input: Arguments, calls: [Call, ...Call[]]): Promise<object> }
  | { choose(input: Arguments, calls: Call[]): Call }
);

export interface Tool extends Description {
  /** What the tool is of no use without. It decides whether the tool is offered; the guard judges each request. */
  effects: readonly Effect[];
  destructive: boolean;
  idempotent: boolean;
  input: z.ZodObject;
  operation?: AnyOperation;
  everywhere?: Everywhere<unknown>;
  /** Arguments as the journal may show them. */
  redact(args: unknown): unknown;
  /** Takes what `input` has parsed. */
  run(input: unknown, call: Call): Promise<Answer>;
}

type Input<Shape extends z.ZodRawShape> = z.output<z.ZodObject<Shape>>;

interface Reading<Shape extends z.ZodRawShape> extends Description {
  parameters: Shape;
  redact?: Tool['redact'];
  everywhere?: Everywhere<NoInfer<Input<Shape>>>;
  /** Gives the fields of the result, or a whole answer in another tool's view. */
  read(input: Input<Shape>, call: Call): Promise<{ fields: object } | Answer>;
}

export function defineReading<Shape extends z.ZodRawShape>(definition: Reading<Shape>): Tool {
  return {
    redact: (args) => redactFields(args, definition.name),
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
  /** False if no call of it can need confirmation. */
  confirms?: false;
  parameters: Shape;
  redact?: Tool['redact'];
  operation: Operation<NoInfer<Input<Shape>>, Work, object>;
  /** Answers a call that turns out only to read, for which no job is needed. */
  readInstead?(input: Input<Shape>, call: Call): Promise<object> | undefined;
}

/** Adds `timeout`, `dry_run` and `confirm`, and runs the operation as a job. */
export function defineChange<Shape extends z.ZodRawShape, Work>(definition: Changing<Shape, Work>): Tool {
  const { name, view, redact = (args: unknown): unknown => redactFields(args, name) } = definition;
  const operation = { ...(definition.operation as AnyOperation), verbatim: view.verbatim };
  return {
    ...definition,
    operation,
    redact,
    input: z.strictObject({
      ...definition.parameters,
      timeout,
      dry_run: dryRun,
      ...(definition.confirms !== false && { confirm }),
    }),
    async run(parsed, call) {
      const {
        dry_run,
        timeout: seconds,
        confirm: token,
        ...input
      } = parsed as { dry_run?: boolean; timeout?: number; confirm?: string };
      const reading = definition.readInstead?.(input as Input<Shape>, call);
      if (reading) return { view, result: { status: 'done', ...(await reading) } };
      const change = {
        tool: name,
        operation,
        input,
        redactedInput: redact(input),
        confirm: token,
        person: call.person,
      };
      const waiter = { ...waiterFor(call, seconds, true), isLast: call.forDisplay };
      return {
        view,
        result: await (dry_run ? preview(change, call, waiter.deadline) : call.jobs.start(change, waiter)),
      };
    },
  };
}
