import { quote } from '../text.ts';
import { required } from './source.ts';

export function list(text: string): string[] {
  const items = text.split(/[,;\s]/);
  if (items.every((item) => !item)) throw new Error('it lists nothing');
  return items.filter(Boolean);
}

export function booleanOf(text: string): boolean | undefined {
  if (/^(true|1|yes|on)$/i.test(text)) return true;
  return /^(false|0|no|off)$/i.test(text) ? false : undefined;
}

export function parseBoolean(text: string): boolean {
  return required(booleanOf(text), 'expected true or false');
}

export function matching(form: RegExp, expected: string): (text: string) => string {
  return (text) => required(form.exec(text)?.[0], `expected ${expected}`);
}

export function oneOf<T extends string>(choices: readonly T[]): (text: string) => T {
  return (text) =>
    required(
      choices.find((choice) => choice === text.toLowerCase()),
      `expected ${choices.join(', ')}, not ${quote(text)}`,
    );
}
