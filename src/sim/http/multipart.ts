import { createHash, getHashes, type Hash } from 'node:crypto';
import type { RawParams } from '../common/decode.ts';

/** Proxmox looks for these text fields, each once and in this order, and then for the file. */
const FIELDS = ['content', 'checksum-algorithm', 'checksum'];
const MAX_HEAD_BYTES = 64 * 1024;
const KEPT_BYTES = 2 * 2 ** 20;

/** What is known of an uploaded file. Only its start is held in memory. */
export interface ReceivedFile {
  size: number;
  /** The first 2 MiB. */
  start: Buffer;
  /** By the algorithm that the request named. */
  digest?: string;
}

export interface SimUploadFault {
  /** How much of the request's body arrives before the fault. Default: the first piece. */
  afterBytes?: number;
  before?: () => void;
  /** `cut` resets the connection, and `corrupt` changes a byte of the file. */
  effect?: 'cut' | 'corrupt';
}

/** Reads an upload's form piece by piece. */
export class UploadForm {
  readonly params: RawParams;
  /** How much of the body has arrived. */
  received = 0;
  corrupts = false;

  private readonly opening: string;
  private readonly closing: Buffer;
  /** Until the file begins, all that has arrived. After that, the end that may belong to the closing boundary. */
  private pending: Buffer = Buffer.alloc(0);
  private stage: 'fields' | 'file' | 'malformed' = 'fields';
  private hash?: Hash;
  private size = 0;
  private readonly kept: Buffer[] = [];

  /** A quoted boundary keeps its quotes, and so never matches. */
  constructor(contentType: string, query: RawParams) {
    const boundary = /boundary=([^;\s]+)/.exec(contentType)?.[1] ?? '';
    this.opening = `--${boundary}\r\n`;
    this.closing = Buffer.from(`\r\n--${boundary}--`);
    this.params = { ...query };
  }

  take(chunk: Buffer): void {
    this.received += chunk.length;
    if (this.stage === 'file') this.takeOfFile(chunk);
    else if (this.stage === 'fields') this.takeOfFields(chunk);
  }

  /** Gives nothing if the form was not one that Proxmox reads. */
  finish(): ReceivedFile | undefined {
    const end = this.pending.indexOf(this.closing);
    if (this.stage !== 'file' || end < 0) return undefined;
    this.store(this.pending.subarray(0, end));
    return { size: this.size, start: Buffer.concat(this.kept), digest: this.hash?.digest('hex') };
  }

  private takeOfFields(chunk: Buffer): void {
    this.pending = Buffer.concat([this.pending, chunk]);
    // Proxmox reads the name as bytes, so each byte of a non-ASCII letter becomes an underscore.
    const text = this.pending.toString('latin1', 0, MAX_HEAD_BYTES);
    const file = /Content-Disposition: form-data; name="filename"; filename="([^"]+)".*?\r\n\r\n/s.exec(text);
    if (!file) {
      if (this.pending.length > MAX_HEAD_BYTES) this.stage = 'malformed';
      return;
    }
    const [, ...parts] = text.slice(0, file.index).split(this.opening);
    let next = 0;
    this.stage = parts.pop() === '' ? 'file' : 'malformed';
    for (const part of parts) {
      const [, name = '', value = ''] = /; name="([^"]*)".*?\r\n\r\n(.*)/s.exec(part) ?? [];
      next = FIELDS.indexOf(name, next) + 1;
      if (next === 0) this.stage = 'malformed';
      else this.params[name] = value.trim();
    }
    this.params.filename = file[1]?.trim();
    const algorithm = String(this.params['checksum-algorithm']);
    if (getHashes().includes(algorithm)) this.hash = createHash(algorithm);
    const rest = this.pending.subarray(file.index + file[0].length);
    this.pending = Buffer.alloc(0);
    if (this.stage === 'file') this.takeOfFile(rest);
  }

  private takeOfFile(chunk: Buffer): void {
    const heldBack = this.closing.length + 512;
    const isLong = chunk.length >= heldBack;
    if (isLong) this.store(this.pending);
    const bytes = isLong ? chunk : Buffer.concat([this.pending, chunk]);
    const end = Math.max(0, bytes.length - heldBack);
    this.store(bytes.subarray(0, end));
    this.pending = bytes.subarray(end);
  }

  private store(given: Buffer): void {
    if (given.length === 0) return;
    const bytes = this.corrupts ? Buffer.from(given).fill(~(given[0] ?? 0), 0, 1) : given;
    this.corrupts = false;
    if (this.size < KEPT_BYTES) this.kept.push(Buffer.from(bytes.subarray(0, KEPT_BYTES - this.size)));
    this.size += bytes.length;
    this.hash?.update(bytes);
  }
}
