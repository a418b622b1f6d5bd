import { Failure } from '../../core/errors.ts';
import { compareVersions, newestVersion } from '../../pve/debian-version.ts';

const IMAGE = /^(?:proxmox|pve)-kernel-(\d+\.\d+\.\d+-.*pve)(?:-signed)?$/;
const SERIES = /^(?:proxmox|pve)-kernel-(\d+\.\d+)$/;

/** The kernel that a node runs, and the newest that it has, which it boots unless another is pinned. */
export interface Kernels {
  running: string;
  newest: string;
}

export interface Candidate {
  package: string;
  available: string;
}

/** Cuts a release such as `6.14.8-2-bpo12-pve`, or its package's version, to the part that they share. */
function numberOf(release: string): string {
  return /^[\d.]+-\d+/.exec(release)?.[0] ?? release;
}

export function kernelsOf(node: string, running: string | undefined, installed: Iterable<string>): Kernels | Failure {
  if (!running) return new Failure('failed', `${node} does not say which kernel it runs.`);
  if (!running.endsWith('-pve'))
    return new Failure('failed', `${node} runs the kernel ${running}, which is not one of Proxmox's.`);
  const releases = [...installed].flatMap((name) => IMAGE.exec(name)?.[1] ?? []);
  // A backport sorts before the same kernel of the next Debian release.
  const age = (release: string): string => release.replace(/-pve$/, '').replace('-bpo', '~bpo');
  const newest = releases.sort((a, b) => compareVersions(age(a), age(b))).at(-1);
  return newest ? { running, newest } : new Failure('failed', `${node} lists no installed kernel.`);
}

/**
 * Proxmox lists only the direct dependencies of an update, so a new series appears without its kernel. Its version
 * then names the kernel, except in old series, which were numbered like Proxmox VE.
 */
function kernelIn({ package: name, available }: Candidate): string | undefined {
  const series = SERIES.exec(name)?.[1];
  const release = series && available.startsWith(`${series}.`) ? available : IMAGE.exec(name)?.[1];
  return release && numberOf(release);
}

/** The kernel that an upgrade would install and the node would then boot. One of an older series does not count. */
export function comingKernel({ newest }: Kernels, candidates: readonly Candidate[]): string | undefined {
  const coming = newestVersion(candidates.flatMap((candidate) => kernelIn(candidate) ?? []));
  return coming && compareVersions(coming, numberOf(newest)) >= 0 ? coming : undefined;
}
