import { REDACTED, redactArgv, redactText } from '../core/secrets.ts';

const OCTAL_RUN = /(?:\\0[0-3][0-7]{2}){1,1000}/g;

/** Arguments for our launcher have backslashes and non-ASCII bytes as octal escapes. */
function withoutOctal(argument: string): string {
  const byteOf = (digits: string): number => Number.parseInt(digits, 8);
  return argument.replace(OCTAL_RUN, (run) => Buffer.from(run.split('\\').slice(1).map(byteOf)).toString());
}

/** PowerShell takes a script as base64, and our scripts hold the program and its arguments as base64 again. */
function encodesSecret(argument: string): boolean {
  const script = Buffer.from(argument, 'base64').toString('utf16le');
  const texts = [...script.matchAll(/'([\w+/]+=*)'/g)].map(([, text = '']) => Buffer.from(text, 'base64').toString());
  return [script, texts.join(' ')].some((text) => redactText(text) !== text);
}

/** An argv as it is sent, without its secrets, however they are encoded. Other arguments stay as they are. */
export function redactCommand(argv: readonly string[]): string[] {
  const plain = argv.map(withoutOctal);
  return redactArgv(plain).map((clean, index) => {
    const sent = argv[index] ?? '';
    if (/^-(?:e|ec|enc\w*)$/i.test(argv[index - 1] ?? '') && encodesSecret(sent)) return REDACTED;
    return clean === plain[index] ? sent : clean;
  });
}

/** A config file holds the guest's notes as percent-encoded comments. */
export function redactConfigFile(file: string): string {
  const withCleanNotes = file.replace(/(?:^#(?!qmdump#).*\n?)+/gm, (comments) => {
    const notes = comments
      .replace(/^#/gm, '')
      .replace(/(?:%[\dA-F]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
    const clean = redactText(notes);
    if (clean === notes) return comments;
    const encoded = clean.replace(/[^\n -$&-9;-~]+/g, (run) => encodeURIComponent(run));
    return encoded.replace(/^(?=[^])/gm, '#');
  });
  return redactText(withCleanNotes);
}
