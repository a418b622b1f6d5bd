import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { type Clock, waitAtMost } from '../core/clock.ts';
import { Failure, messageOf } from '../core/errors.ts';
import { decodeStream } from './encoding.ts';
import { ApiFailure } from './errors.ts';
import type { HttpReply } from './reply.ts';
import { type ApiRequest, type UploadFile, wireParams } from './request.ts';
import type { HttpRequest, Transport } from './transport.ts';

/** Proxmox reads no other text fields, and these only in this order. */
const UPLOAD_FIELDS = ['content', 'checksum-algorithm', 'checksum'];
/** A reply that is not a file is a task id or an error. */
const MAX_TEXT_BYTES = 2 ** 20;

/** Proxmox drops a connection that is silent for 5 s. */
const KEEP_ALIVE_MS = 2000;

interface Form {
  headers: Record<string, string>;
  head: string;
  tail: string;
}

function formOf({ params }: ApiRequest, size: number): Form {
  const { filename = '', ...fields } = wireParams(params);
  if (!/^[^"\x00-\x1f]+$/.test(String(filename)))
    throw new ApiFailure('invalid_input', 'filename must be given, without a " or a control character.', 'refused');
  const unread = Object.keys(fields).find((name) => !UPLOAD_FIELDS.includes(name));
  if (unread) throw new ApiFailure('invalid_input', `an upload has no parameter ${unread}.`, 'refused');
  const boundary = randomUUID();
  const opening = `--${boundary}\r\nContent-Disposition: form-data; name=`;
  const head =
    UPLOAD_FIELDS.map((name) => (name in fields ? `${opening}"${name}"\r\n\r\n${String(fields[name])}\r\n` : '')).join(
      '',
    ) + `${opening}"filename"; filename="${String(filename)}"\r\nContent-Type: application/octet-stream\r\n\r\n`;
  const tail = `\r\n--${boundary}--\r\n`;
  // Proxmox rejects a chunked body, and would read quotes as part of the boundary.
  const headers = {
    'content-type': `multipart/form-data; boundary=${boundary}`,
    'content-length': String(Buffer.byteLength(head + tail) + size),
  };
  return { headers, head, tail };
}

/** Proxmox would store a file that is shorter than announced, so a size mismatch must fail before the form ends. */
async function* bytesOf(file: UploadFile): AsyncGenerator<Uint8Array> {
  let read = 0;
  try {
    for await (const chunk of file.open()) {
      read += chunk.length;
      if (read > file.size) break;
      yield chunk;
    }
  } catch (error) {
    if (error instanceof Failure) throw error;
    throw new ApiFailure('failed', `the file cannot be read (${messageOf(error)}), and was not stored.`, 'refused');
  }
  if (read !== file.size)
    throw new ApiFailure('conflict', `the file no longer has ${file.size} bytes, and was not stored.`, 'refused');
}

export interface StreamSetting {
  transport: Transport;
  clock: Clock;
  /** How long the other side may take over one chunk. The whole transfer has no time limit. */
  idleMs: number;
  /** Stops a transfer between two chunks. Once an upload is completely sent, its reply is still awaited. */
  signal?: AbortSignal;
}

/** Sends a request that has a `file` or a `receive`, once. A reply that went to `receive` is given as empty `data`. */
export async function exchangeStream(
  request: ApiRequest,
  { method, target, headers }: HttpRequest,
  { transport, clock, idleMs, signal }: StreamSetting,
): Promise<HttpReply> {
  const { file, receive } = request;
  const form = file && formOf(request, file.size);
  signal?.throwIfAborted();
  const end = new AbortController();
  const outgoing = transport.open({ method, target, headers: { ...headers, ...form?.headers } }, end.signal);
  const answer = new Promise<IncomingMessage>((resolve, reject) =>
    outgoing.on('response', resolve).on('error', reject),
  );
  let isAnswered = false;
  let wake = (): void => {};
  const noteAnswer = (): void => {
    isAnswered = true;
    wake();
  };
  answer.then(noteAnswer, noteAnswer);
  let stage: 'connecting' | 'sending' | 'sent' = 'connecting';

  async function inTime<T>(step: Promise<T>): Promise<T> {
    try {
      return await clock.limit(idleMs, (expired) => {
        expired.addEventListener('abort', () => end.abort());
        return step;
      });
    } catch (error) {
      const failure = transport.failureOf(error, stage !== 'connecting', end.signal.aborted);
      // Proxmox does nothing with a form that was never closed.
      throw stage === 'sending' ? new ApiFailure(failure.code, failure.message, 'unsent', failure.reason) : failure;
    }
  }

  function write(piece: string | Uint8Array): Promise<void> {
    return new Promise((resolve) => {
      wake = resolve;
      outgoing.write(piece, () => resolve());
    });
  }

  /** Waits for `check`, while single bytes of the form's tail keep the connection alive. Gives the rest of the tail. */
  async function holdOpen(check: Promise<void>, tail: string): Promise<string> {
    let isChecked = false;
    const checked = check.then(() => (isChecked = true));
    // The tail's last four bytes close the form.
    for (let sent = 0; sent < tail.length - 4; sent++) {
      await waitAtMost(clock, KEEP_ALIVE_MS, checked, signal ?? end.signal);
      if (isChecked || isAnswered) return tail.slice(sent);
      await inTime(write(tail.charAt(sent)));
    }
    throw new ApiFailure('unreachable', 'the storage took too long to list its files.', 'unsent');
  }

  async function* bodyOf(incoming: IncomingMessage): AsyncGenerator<Buffer> {
    const decoded: AsyncIterable<Buffer> = await inTime(Promise.resolve(incoming).then(decodeStream));
    const chunks = decoded[Symbol.asyncIterator]();
    for (let next = await inTime(chunks.next()); !next.done; next = await inTime(chunks.next())) {
      if (receive) signal?.throwIfAborted();
      yield next.value;
    }
  }

  try {
    await inTime(once(outgoing, 'socket'));
    stage = 'sending';
    let tail = form?.tail;
    if (form) {
      let sent = 0;
      await inTime(write(form.head));
      for await (const chunk of bytesOf(file)) {
        signal?.throwIfAborted();
        // Proxmox refuses a login before it reads the body.
        if (isAnswered) break;
        await inTime(write(chunk));
        sent += chunk.length;
        file.onSent?.(sent);
      }
      if (file.requireNew && !isAnswered) tail = await holdOpen(file.requireNew(), form.tail);
    }
    if (!isAnswered) {
      stage = 'sent';
      outgoing.end(tail);
    }
    const incoming = await inTime(answer);
    const head = { status: incoming.statusCode ?? 0, reason: incoming.statusMessage ?? '', headers: incoming.headers };
    // Proxmox serves no file as a web page, so that is a gateway's.
    if (receive && head.status === 200 && !head.headers['content-type']?.startsWith('text/html')) {
      await receive(bodyOf(incoming));
      return { ...head, body: '{"data":null}' };
    }
    let body = Buffer.alloc(0);
    for await (const chunk of bodyOf(incoming)) {
      body = Buffer.concat([body, chunk]);
      if (body.length > MAX_TEXT_BYTES) break;
    }
    return { ...head, body: body.toString() };
  } finally {
    // This closes the connection, unless the exchange was complete.
    end.abort();
  }
}
