import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decodeForm, decodePath } from '../../src/sim/common/decode.ts';
import { parseProperties, parseSize, printProperties, printSize } from '../../src/sim/model/property-string.ts';
import { splitWindowsArguments, unwrapUnix } from '../../src/sim/os/launcher.ts';
import { runShell, toOutcome } from '../../src/sim/os/shell.ts';

const RUNS = { seed: 20_260_115, numRuns: 300 };
const anyText = fc.string({ unit: 'binary' });
const awkwardText = fc.string({ unit: fc.constantFrom(...'\\"\' \t\n$;&|#%/=+07aé'.split('')) });
const words = fc.array(fc.oneof(anyText, awkwardText));

function holds<T>(arbitrary: fc.Arbitrary<T>, check: (value: T) => void) {
  fc.assert(
    fc.property(arbitrary, (value) => {
      check(value);
    }),
    RUNS,
  );
}

describe('parsers', () => {
  it('read back any form', () => {
    holds(fc.dictionary(fc.string({ minLength: 1 }), fc.oneof(anyText, awkwardText)), (values) => {
      expect(decodeForm(new URLSearchParams(values).toString())).toEqual(values);
    });
  });

  it('split a form on a semicolon, and cut a value at an equals sign', () => {
    expect(decodeForm('a=1;b=x=y&a=2')).toEqual({ a: ['1', '2'], b: 'x' });
  });

  it('leave no empty segment in any path', () => {
    holds(awkwardText, (path) => expect(decodePath(`${path}%2F/x`)).toMatch(/^(\/[^/]+)+$/));
  });

  it('read back any property string', () => {
    holds(fc.dictionary(fc.stringMatching(/^[a-z]{1,6}$/), fc.stringMatching(/^[\w:;=/]+$/)), (properties) => {
      const withFile = { ...properties, file: 'local:disk' };
      expect(parseProperties(printProperties(withFile, 'file'), 'file')).toEqual(withFile);
    });
  });

  it('read back any size', () => {
    holds(fc.tuple(fc.nat(5000), fc.nat(4)), ([amount, power]) => {
      expect(parseSize(printSize(amount * 1024 ** power))).toBe(amount * 1024 ** power);
    });
  });

  it('unwrap any arguments from the launcher', () => {
    const encodeByte = (byte: number) =>
      byte < 32 || byte > 126 || byte === 92 ? `\\0${byte.toString(8).padStart(3, '0')}` : String.fromCharCode(byte);
    holds(words, (argv) => {
      const encoded = argv.map((word) => Array.from(Buffer.from(word), encodeByte).join(''));
      expect(unwrapUnix(['/bin/sh', '-c', '', 'pve-mcp', ...encoded])).toEqual(argv);
    });
  });

  it('split any Windows command line', () => {
    const quote = (word: string) => `"${word.replace(/(\\*)"/g, '$1$1\\"').replace(/\\+$/, '$&$&')}"`;
    holds(words, (argv) => expect(splitWindowsArguments(argv.map(quote).join(' '))).toEqual(argv));
    expect(splitWindowsArguments('a\\\\b d"e f"g "a""b" a\\\\\\"b')).toEqual(['a\\\\b', 'de fg', 'a"b', 'a\\"b']);
  });

  it('pass any quoted words through the shell', () => {
    holds(fc.array(awkwardText), (args) => {
      const script = ['program', ...args.map((word) => `'${word.replaceAll("'", "'\\''")}'`)].join(' ');
      const { stdout } = runShell(script, [], Buffer.alloc(0), (argv) => toOutcome({ stdout: JSON.stringify(argv) }));
      expect(JSON.parse(String(stdout))).toEqual(['program', ...args]);
    });
  });
});
