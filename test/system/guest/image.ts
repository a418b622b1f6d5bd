import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

const CACHE = resolve('.cache/guest');
const AGENT = join(CACHE, 'qemu-ga');
const BUSYBOX = '/bin/busybox';

export const QEMU = 'qemu-system-x86_64';
export const KERNEL = join(CACHE, 'vmlinuz');

function linkage(program: string): string {
  return spawnSync('ldd', [program], { encoding: 'utf8' }).stdout ?? '';
}

export function requirePieces(): void {
  const remedies = [
    spawnSync(QEMU, ['--version']).status !== 0 && 'apt-get install qemu-system-x86',
    !existsSync(BUSYBOX) && 'apt-get install busybox-static',
    !(existsSync(KERNEL) && existsSync(AGENT)) && 'test/system/guest/fetch-packages.sh',
    linkage(AGENT).includes('not found') && 'apt-get install libglib2.0-0 libnuma1 libudev1 liburing2',
  ].filter(Boolean);
  if (remedies.length > 0) throw new Error(`The test guest cannot be built. Run:\n${remedies.join('\n')}`);
}

/** Assembles the guest's whole filesystem in `folder`, with this machine's libraries, and returns the archive's path. */
export function buildInitramfs(folder: string): string {
  const root = join(folder, 'root');
  const add = (from: string, to = from) => cpSync(from, join(root, to), { recursive: true, dereference: true });
  add(resolve('test/system/guest/init.sh'), 'init');
  add(join(CACHE, 'modules'), 'modules');
  add(AGENT, 'bin/qemu-ga');
  add(BUSYBOX);
  for (const library of new Set((linkage(AGENT) + linkage(BUSYBOX)).match(/\/\S+/g))) add(library);

  const input = readdirSync(root, { recursive: true, encoding: 'utf8' }).sort().join('\n');
  const archive = join(folder, 'initramfs');
  const pack = ['cpio', '-o', '-H', 'newc', '-R', '0:0'];
  writeFileSync(archive, execFileSync(BUSYBOX, pack, { cwd: root, input, maxBuffer: Infinity, stdio: 'pipe' }));
  return archive;
}
