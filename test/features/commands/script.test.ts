import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Failure } from '../../../src/core/errors.ts';
import { parseScript } from '../../../src/features/commands/agent-exec/script.ts';
import { scriptOf } from '../../../src/features/provisioning/provision/input.ts';
import { startLab } from '../../support/lab.ts';
import { installed } from '../../support/shells.ts';
import { startSshLab } from '../../support/ssh.ts';

const FAILS = 'echo one\nfalse\necho two\n';
const PIPE = 'echo one\nfalse | true\necho two\n';
const UNSET = 'echo one\necho $NOT_SET\necho two\n';

/** A script, and whether it stops after its first line. */
const SCRIPTS: [string, boolean][] = [
  [FAILS, false],
  [`#!/bin/sh\n${FAILS}`, false],
  [`#!/bin/sh -\n${FAILS}`, false],
  [`#!/bin/sh -e\n${FAILS}`, true],
  [`#! /bin/sh  -e # strict\n${FAILS}`, true],
  [`#!/bin/sh -e\nset +e\n${FAILS}`, false],
  [`#!/bin/sh -o errexit\n${FAILS}`, true],
  [`#!/usr/bin/env bash\n${FAILS}`, false],
  [`#!/usr/bin/env -S bash -eu\n${UNSET}`, true],
  [`#!/usr/bin/env -S "bash -e"\n${FAILS}`, true],
  [`#!/bin/bash -e\n${PIPE}`, false],
  [`#!/bin/bash -euo pipefail\n${PIPE}`, true],
  [`#!/bin/bash --posix -e -o pipefail\n${PIPE}`, true],
];

const crlf = (script: string) => script.replaceAll('\n', '\r\n');
const spellings = (script: string) => [script, crlf(script), `\uFEFF${crlf(script)}`, crlf(`\n  \n  ${script}`)];
const outcome = (stops: boolean) => ({ stdout: stops ? 'one\n' : 'one\ntwo\n', failed: stops });

describe.each(SCRIPTS)('the script %j', (script, stops) => {
  test.skipIf(!installed('bash'))('obeys its flags in a real shell, however it was saved', () => {
    for (const run of spellings(script)) {
      const [program = '', ...args] = scriptOf({ from: '9000', name: 'a', run }).argv;
      const { stdout, status } = spawnSync(program, args, { encoding: 'utf8' });
      expect({ stdout, failed: status !== 0 }).toEqual(outcome(stops));
    }
  });

  test('does the same in a provisioned guest', async () => {
    const { ok } = await startLab();
    const [{ stdout, exit_code }] = (await ok('pve_provision', { from: 9000, name: 'a', run: crlf(script) })).results;
    expect({ stdout, failed: exit_code !== 0 }).toEqual(outcome(stops));
  });
});

test("a node's command takes CRLF line ends and flags too", async () => {
  const { ok } = await startSshLab();
  const run = (script: string) => ok('pve_node_ssh', { node: 'oak', command: crlf(script) });
  expect(await run('if true; then\necho one\nfi\n')).toMatchObject({ stdout: 'one\n', exit_code: 0 });
  expect(await run(`#!/bin/bash -e\n${FAILS}`)).toMatchObject({ stdout: 'one\n', exit_code: 1 });
});

test("env's settings reach the shell", () => {
  expect(parseScript('#!/usr/bin/env -S LANG=C bash -e', 'sh', 'run').shell).toEqual(['env', 'LANG=C', 'bash', '-e']);
});

test.each([
  ['#!/usr/bin/python3\nprint(1)', /sh or bash/],
  ['#!/usr/bin/env python3 # not sh', /sh or bash/],
  ['#!/bin/bash -eo\ntrue', /names no option/],
  ['#!/bin/bash -e pipefail\ntrue', /"pipefail", which is no shell option/],
])('%j is refused before a guest is made', async (run, why) => {
  const { error, writes } = await startLab();
  expect(await error('pve_provision', { from: 9000, name: 'a', run })).toMatch(why);
  expect(writes()).toEqual([]);
});

test('any first line gives a shell and the same script, or an explanation', () => {
  const word = fc.constantFrom('/bin/sh', 'bash', '/usr/bin/env', '-S', '-e', '-o', 'pipefail', '#', '"', '-c', '\t');
  fc.assert(
    fc.property(fc.array(fc.oneof(word, fc.string()), { maxLength: 5 }), (words) => {
      const text = `#!${words.join(' ')}\ntrue`;
      try {
        const { shell, script } = parseScript(crlf(text), 'sh', 'run');
        return script === text && shell.some((each) => each.endsWith('sh'));
      } catch (error) {
        return error instanceof Failure && error.code === 'invalid_input';
      }
    }),
  );
});
