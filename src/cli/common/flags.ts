import { type ParseArgsConfig, parseArgs } from 'node:util';
import { messageOf, systemCode } from '../../core/errors.ts';
import { didYouMean } from '../../core/text.ts';

type Options = NonNullable<ParseArgsConfig['options']>;
type Flags<Known extends Options> = ReturnType<typeof parseArgs<{ options: Known & typeof HELP }>>['values'];

const HELP = { help: { type: 'boolean', short: 'h' } } as const;

/** The command line is wrong, so nothing was done. */
export class UsageError extends Error {}

/** Parses the flags of a command that is not a tool. Every such command accepts --help. */
export function readFlags<const Known extends Options>(command: string, args: string[], known: Known): Flags<Known> {
  const options = { ...known, ...HELP };
  try {
    return parseArgs({ args, options }).values;
  } catch (error) {
    const [problem = ''] = messageOf(error).split(/\.\s/);
    const unknown = systemCode(error) === 'ERR_PARSE_ARGS_UNKNOWN_OPTION' && /--[\w-]+/.exec(problem)?.[0];
    const names = Object.keys(options).map((name) => `--${name}`);
    throw new UsageError(`${problem}.${unknown ? didYouMean(unknown, names) : ''} See ${command} --help.`);
  }
}

/** `parse` throws an error that says what is wrong with the value. */
export function flagValue<T>(name: string, value: unknown, parse: (text: string) => T): T | undefined {
  try {
    return typeof value === 'string' ? parse(value.trim()) : undefined;
  } catch (error) {
    throw new UsageError(`--${name} cannot be used: ${messageOf(error)}`);
  }
}
