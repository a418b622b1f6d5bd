import { stripTerminalEscapes } from '../../core/text.ts';

export interface Question<T> {
  message: string;
  /** The flag that answers the question in a script. */
  flag: string;
  /** The default that an interactive prompt offers. */
  suggestion?: string;
  /** A default that also applies in a script, where nobody can be asked. */
  fallback?: string;
  secret?: boolean;
  /** Throws an error that says what is wrong with an answer. */
  parse(text: string): T;
}

export interface Choice<T extends string> {
  message: string;
  flag: string;
  options: { value: T; label: string; hint?: string }[];
  suggestion?: T;
  fallback?: T;
}

/** How setup talks to whoever runs it. */
export interface Dialogue {
  ask<T>(question: Question<T>): Promise<T>;
  choose<T extends string>(choice: Choice<T>): Promise<T>;
  /** Returns only if the user agrees. */
  agree(question: { message: string; flag: string; suggestion: boolean }): Promise<void>;
  say(text: string): void;
  warn(text: string): void;
  /** Prints text that the user will copy, without decoration. */
  print(text: string): void;
}

export interface Streams {
  stdout: (text: string) => void;
  stderr: (text: string) => void;
}

/** For scripts: a question without a fallback is an error that names its flag. */
export function unattended({ stdout, stderr }: Streams): Dialogue {
  const unanswered = ({ message, flag }: { message: string; flag: string }): Promise<never> =>
    Promise.reject(new Error(`there is no terminal to ask "${message}". Give ${flag}`));
  return {
    ask: (question) =>
      question.fallback === undefined ? unanswered(question) : Promise.resolve(question.parse(question.fallback)),
    choose: (choice) => (choice.fallback ? Promise.resolve(choice.fallback) : unanswered(choice)),
    agree: unanswered,
    say: (text) => stderr(`${stripTerminalEscapes(text)}\n`),
    warn: (text) => stderr(`Warning: ${stripTerminalEscapes(text)}\n`),
    print: stdout,
  };
}
