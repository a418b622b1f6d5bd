import { Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import type { ApiRequest } from '../../pve/request.ts';
import type { Context } from '../context.ts';

/** A change of a container's environment variables. */
export interface VariableEdit {
  /** Each is NAME=value. */
  set: string[];
  /** The names to remove. */
  without: string[];
}

export const CONTROL = /[\x00-\x08\x0a-\x1f\x7f]/;
const REMOVAL = /^-[\w.][\w.-]*\s*$/;

const nameOf = (variable: string): string => variable.slice(0, variable.indexOf('='));

/** Proxmox separates variables with NUL, which people cannot type. A line break or a spelt `\0` does as well. */
export function parseEnv(text: string): VariableEdit {
  const lines = text
    .split(/\0|\r?\n|\\(?:0|u0000|x00)(?=[a-z_]\w*=)/i)
    .map((line) => line.trimStart().replace(/^export (?=\w+=)/, ''))
    .filter((line) => line && !line.startsWith('#'));
  const odd = lines.findIndex((line) => !(/^\w+=/.test(line) || REMOVAL.test(line)) || CONTROL.test(line));
  // The text is not quoted, since it may be a secret.
  if (odd >= 0)
    throw new Failure(
      'invalid_input',
      `env takes one NAME=value a line, with a name of letters, digits and _, or -NAME to remove one, but entry ${odd + 1} is neither.`,
    );
  const set = lines.filter((line) => !REMOVAL.test(line));
  const removed = new Set(lines.filter((line) => REMOVAL.test(line)).map((line) => line.slice(1).trim()));
  const both = set.map(nameOf).find((name) => removed.has(name));
  if (both) throw new Failure('invalid_input', `env both sets and removes ${both}. Give it once.`);
  return { set, without: [...removed] };
}

export function isEmptyEdit({ set, without }: VariableEdit): boolean {
  return set.length + without.length === 0;
}

export function warnOfEnv(context: Context, { set }: VariableEdit): void {
  const named = (pattern: RegExp): string => joinFirst(set.filter((each) => pattern.test(each)).map(nameOf));
  const [joined, quoted] = [named(/[,; ][A-Z_][A-Z\d_]+=/), named(/^\w+=(["']).*\1$/)];
  if (joined) context.warn(`all that follows ${joined} on its line is its value. Put each variable on its own line.`);
  if (quoted) context.warn(`the quotes around the value of ${quoted} are part of it.`);
}

/** Makes a config write whose `env` is as typed keep the container's other variables. */
export function keepingVariables(request: ApiRequest): ApiRequest {
  const { params } = request;
  if (typeof params?.env !== 'string') return request;
  const { set, without } = parseEnv(params.env);
  return { ...request, params: { ...params, env: set.join('\0') }, editsVariables: { without } };
}
