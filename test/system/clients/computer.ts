import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { ASSISTANTS, type AssistantName } from './assistants.ts';
import { type Script, startModel } from './model.ts';

/** A computer with one assistant, an empty home, and none of this machine's variables. */
export function newComputer(name: AssistantName, home: string) {
  const interfaces = Object.keys(networkInterfaces());
  if (interfaces.join() !== 'lo') throw new Error(`an assistant may only have loopback, not ${interfaces.join(', ')}`);
  const { program, wire, headless } = ASSISTANTS[name];
  const bin = join(home, 'bin');
  mkdirSync(bin, { recursive: true });
  symlinkSync(process.execPath, join(bin, 'node'));
  symlinkSync(ASSISTANTS['claude-code'].program, join(bin, 'claude'));
  const base = { HOME: home, TMPDIR: home, PATH: `${bin}:/usr/bin:/bin` };

  async function run(command: string, args: string[], env = {}) {
    const running = promisify(execFile)(command, args, { cwd: home, env: { ...base, ...env } });
    running.child.stdin?.end();
    return (await running).stdout;
  }

  function write(file: string, content: string) {
    mkdirSync(dirname(join(home, file)), { recursive: true });
    writeFileSync(join(home, file), content);
  }

  return {
    run,
    /** Does what the heading says with the text under it. */
    async follow(printed: string) {
      const [, file, text = ''] = /^# .*?: (?:run|add to ~\/(\S+))\n(.*)/s.exec(printed) ?? [];
      if (file) return write(file, text);
      const isThere = existsSync(join(home, '.claude.json'));
      await run('sh', ['-ec', `${isThere ? 'claude mcp remove proxmox; ' : ''}${text}`], headless('').env);
    },
    /** Runs the assistant until the script ends. */
    async converse(script: Script) {
      const model = await startModel(wire, script);
      const { args, env, files = {} } = { files: undefined, ...headless(model.url) };
      for (const [file, settings] of Object.entries(files)) {
        const present = existsSync(join(home, file)) ? JSON.parse(readFileSync(join(home, file), 'utf8')) : {};
        write(file, JSON.stringify({ ...present, ...settings }));
      }
      await run(program, args, env).finally(model.close);
    },
  };
}
