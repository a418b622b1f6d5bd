import { spawnSync } from 'node:child_process';
import { mkdirSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { unixArgv } from '../../../src/features/commands/agent-exec/launcher.ts';
import { KEPT_BYTES, splitKept } from '../../../src/jobs/command-output.ts';
import { scratchFolder } from '../../support/lab.ts';
import { installed } from '../../support/shells.ts';

/** A folder in which `sh` is that shell, as in a guest. BusyBox brings its own tools too. */
function guestWith(shell: string) {
  const bin = join(scratchFolder(), 'bin');
  mkdirSync(bin);
  for (const name of shell === 'busybox' ? ['sh', 'dd', 'tail', 'cat'] : ['sh'])
    symlinkSync(installed(shell) ?? shell, join(bin, name));
  return (command: string[], { input = '', prelude = '', path = `${bin}${delimiter}${process.env.PATH}` } = {}) => {
    const [, flag = '', script = '', ...rest] = unixArgv(command);
    return spawnSync(join(bin, 'sh'), [flag, prelude + script, ...rest], {
      input,
      env: { PATH: path },
      maxBuffer: 2 ** 24,
    });
  };
}

for (const shell of ['dash', 'bash', 'busybox']) {
  describe.skipIf(!installed(shell) && !process.env.CI)(`the launcher in real ${shell}`, () => {
    test('passes any arguments as data, in ASCII', { tags: 'slow' }, () => {
      const run = guestWith(shell);
      const awkward = fc.constantFrom(
        '\\',
        '\\c',
        '\\0101',
        '\n',
        ' ',
        "'",
        '"',
        '$(exit)',
        '`',
        '*',
        '%s',
        '-n',
        '\r',
        '\x7f',
        'é',
        '🎉',
        '0',
      );
      const argument = fc
        .string({ unit: fc.oneof(awkward, fc.string({ unit: 'binary', maxLength: 1 })) })
        .filter((text) => !text.includes('\0'));
      fc.assert(
        fc.property(fc.array(argument, { minLength: 1, maxLength: 5 }), (args) => {
          expect(unixArgv(args).join('')).toMatch(/^[\t\n -~]*$/);
          expect(run(['printf', '%s\\0', ...args]).stdout.toString()).toBe(args.map((text) => `${text}\0`).join(''));
        }),
        { numRuns: 60 },
      );
    });

    test('passes stdin, both streams and the exit code', () => {
      const { status, stdout, stderr } = guestWith(shell)(['sh', '-c', 'cat; printf "e\\0r\\n\\n" >&2; exit 42'], {
        input: 'Grüße\n\n',
      });
      expect([status, stdout.toString(), stderr.toString()]).toEqual([42, 'Grüße\n\n', 'e\0r\n\n']);
    });

    test.each(['no-such-program', 'cd', 'exit', 'keep', 'a=b', 'echo hello'])(
      '%s is a missing program, not shell syntax',
      (program) => {
        const { status, stderr } = guestWith(shell)([program]);
        expect([status, stderr.toString()]).toEqual([127, expect.stringContaining('not found')]);
      },
    );

    test('death by a signal is 128 plus its number, with nothing added to stderr', () => {
      const { status, stderr } = guestWith(shell)(['sh', '-c', 'kill -KILL $$']);
      expect([status, stderr.toString()]).toEqual([137, '']);
    });

    test.each([1, 511, KEPT_BYTES, KEPT_BYTES + 700, 2 * KEPT_BYTES])(
      '%i bytes in uneven writes arrive whole',
      (size) => {
        const input = Array.from({ length: size }, (_, index) => String.fromCharCode(33 + (index % 89))).join('');
        const { head, tail } = splitKept(guestWith(shell)(['dd', 'bs=333'], { input }).stdout);
        expect([head.toString() === input, tail]).toEqual([true, undefined]);
      },
    );

    test('keeps head and tail of megabytes on both streams, without writing a file', () => {
      const whole = Buffer.from(Array.from({ length: 700_000 }, (_, index) => `${index + 1}\n`).join(''));
      // With this limit, any write to a file kills the writer.
      const result = guestWith(shell)(['sh', '-c', 'seq 700000; seq 700000 >&2; exit 7'], { prelude: 'ulimit -f 0\n' });
      expect(result.status).toBe(7);
      for (const { head, tail } of [splitKept(result.stdout), splitKept(result.stderr)]) {
        expect([head.equals(whole.subarray(0, KEPT_BYTES)), tail?.equals(whole.subarray(-KEPT_BYTES))]).toEqual([
          true,
          true,
        ]);
      }
    });

    test('does not wait for a child that has left the streams', () => {
      const script = '(while kill -0 "$1"; do sleep 0.1; done; :) >/dev/null 2>&1 </dev/null & echo $!';
      const child = Number(guestWith(shell)(['sh', '-c', script, 'sh', String(process.pid)]).stdout);
      expect(child).toBeGreaterThan(1);
      expect(process.kill(child)).toBe(true);
    });

    test('still runs the command where dd and tail are missing', () => {
      const { status, stdout } = guestWith(shell)([installed('dash') ?? '/bin/sh', '-c', 'echo bare; exit 3'], {
        path: '/nowhere',
      });
      expect([status, stdout.toString()]).toEqual([3, 'bare\n']);
    });
  });
}
