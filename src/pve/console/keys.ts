import { Failure } from '../../core/errors.ts';
import { didYouMean, quote } from '../../core/text.ts';

/** X11 keysyms that are held together, and released in reverse. */
export type Chord = number[];

const SHIFT = 0xffe1;

/** Maps common key names and QEMU's to keysyms. */
const NAMED = new Map(
  Object.entries({
    'enter ret return': 0xff0d,
    'esc escape': 0xff1b,
    tab: 0xff09,
    backspace: 0xff08,
    'space spc': 0x20,
    minus: 0x2d,
    plus: 0x2b,
    'delete del': 0xffff,
    insert: 0xff63,
    home: 0xff50,
    end: 0xff57,
    'pageup pgup': 0xff55,
    'pagedown pgdn': 0xff56,
    left: 0xff51,
    up: 0xff52,
    right: 0xff53,
    down: 0xff54,
    sysrq: 0xff15,
    shift: SHIFT,
    'ctrl control': 0xffe3,
    alt: 0xffe9,
    'win super meta': 0xffeb,
    ...Object.fromEntries(Array.from({ length: 12 }, (_, index) => [`f${index + 1}`, 0xffbe + index])),
  }).flatMap(([names, keysym]) => names.split(' ').map((name): [string, number] => [name, keysym])),
);

/** QEMU presses only the key that has the symbol, so a shifted symbol of the US layout needs Shift too. */
function withShift(keysym: number): Chord {
  return keysym < 0x80 && /[A-Z~!@#$%^&*()_+{}|:"<>?]/.test(String.fromCharCode(keysym)) ? [SHIFT, keysym] : [keysym];
}

/** Parses a key or a combination, such as `enter` or `ctrl-alt-delete`. */
export function parseChord(text: string): Chord {
  const parts = text.trim().split(/(?<=[^-+])[-+](?=.)/);
  const keysyms = parts.flatMap((part) => {
    // In a combination such as ctrl-C, a capital letter does not mean Shift.
    const name = parts.length > 1 || part.length > 1 ? part.toLowerCase() : part;
    const keysym = /^[!-~]$/.test(name) ? name.charCodeAt(0) : NAMED.get(name);
    if (keysym !== undefined) return withShift(keysym);
    throw new Failure(
      'invalid_input',
      `${quote(part)} is not a key. Give one key or chord in each item, such as enter, f2 or ctrl-alt-delete; words go in text.${didYouMean(part, NAMED.keys())}`,
    );
  });
  return [...new Set(keysyms)];
}

export function chordsOf(text: string): Chord[] {
  if (/[^\t\n\r -~]/.test(text))
    throw new Failure('invalid_input', 'text can hold only what a US keyboard types: ASCII, tabs and newlines.');
  const keysym = (char: string): number => (char === '\n' ? 0xff0d : char === '\t' ? 0xff09 : char.charCodeAt(0));
  return text
    .replace(/\r\n?/g, '\n')
    .split('')
    .map((char) => withShift(keysym(char)));
}
