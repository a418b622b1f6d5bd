import * as prompts from '@clack/prompts';
import { messageOf } from '../../core/errors.ts';
import { stripTerminalEscapes } from '../../core/text.ts';
import type { Dialogue } from './dialogue.ts';

/** Cancelling is safe, because all questions are asked before the first change. */
function stop(): never {
  throw new Error('setup was stopped, and changed nothing.');
}

async function answer<T>(prompt: Promise<T | typeof prompts.CANCEL_SYMBOL>): Promise<T> {
  const value = await prompt;
  return prompts.isCancel(value) ? stop() : value;
}

/** Prompts on stderr, so that stdout holds only the text to copy. */
export function prompting(): Dialogue {
  const to = { output: process.stderr };
  prompts.intro('pve-mcp setup', to);
  return {
    async ask(question) {
      const { message, secret, fallback, suggestion } = question;
      const meant = (typed = ''): string => (secret ? typed : typed.trim() || (suggestion ?? fallback ?? ''));
      function validate(typed?: string): string | undefined {
        try {
          question.parse(meant(typed));
          return undefined;
        } catch (error) {
          return messageOf(error);
        }
      }
      const offered = { placeholder: suggestion ?? fallback, defaultValue: suggestion ?? fallback };
      const prompt = secret
        ? prompts.password({ ...to, message, validate, clearOnError: true })
        : prompts.text({ ...to, message, validate, ...offered });
      return question.parse(meant(await answer(prompt)));
    },
    async choose({ message, options, suggestion, fallback }) {
      const chosen = await answer(
        prompts.select<string>({ ...to, message, options, initialValue: suggestion ?? fallback }),
      );
      return options.find(({ value }) => value === chosen)?.value ?? stop();
    },
    async agree({ message, suggestion }) {
      if (!(await answer(prompts.confirm({ ...to, message, initialValue: suggestion })))) stop();
    },
    say: (text) => prompts.log.info(stripTerminalEscapes(text), to),
    warn: (text) => prompts.log.warn(stripTerminalEscapes(text), to),
    print(text) {
      prompts.outro('Done', to);
      process.stdout.write(text);
    },
  };
}
