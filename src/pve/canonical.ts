import { Failure } from '../core/errors.ts';
import { quote } from '../core/text.ts';
import type { ApiRequest } from './request.ts';

function refuse(path: string, why: string): never {
  throw new Failure('invalid_input', `path ${quote(path)} ${why}`);
}

/** A path as Proxmox reads it: decoded first, then split, with empty segments dropped. */
export function segmentsOf(path: string): string[] {
  let decoded: string;
  try {
    decoded = decodeURIComponent(path);
  } catch {
    return refuse(path, 'has a % that encodes nothing. Write a percent sign as %25.');
  }
  const segments = decoded.split('/').filter(Boolean);
  // A proxy would resolve dot segments, and Perl's patterns ignore a final newline.
  if (segments.some((segment) => /^\.\.?$|[\x00-\x1f\x7f\ud800-\udfff]/u.test(segment)))
    refuse(path, 'has a dot segment or a control character.');
  return segments;
}

/** Normalises a request, so that the guard judges exactly what is sent. */
export function canonical(request: ApiRequest): ApiRequest {
  const odd = Object.keys(request.params ?? {}).find((name) => !/^[\w.-]+$/.test(name));
  if (odd !== undefined) throw new Failure('invalid_input', `${quote(odd)} cannot be the name of a parameter.`);
  return { ...request, path: `/${segmentsOf(request.path).map(encodeURIComponent).join('/')}` };
}
