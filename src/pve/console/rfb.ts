import { createCipheriv } from 'node:crypto';
import { ByteReader } from './byte-reader.ts';
import type { Picture } from './picture.ts';

// This is the part of RFC 6143 (VNC) that screenshots and key presses need. No maintained Node library has it.

const NO_SECURITY = 1;
const VNC_AUTHENTICATION = 2;
const RAW = 0;
const DESKTOP_SIZE = -223;
const MAX_PIXELS = 4096 * 4096;
const MAX_TEXT_BYTES = 1024 * 1024;
const MAX_MESSAGES = 200;

/** Asks for 32-bit little-endian true colour, in which a pixel's bytes are red, green, blue and padding. */
const SET_PIXEL_FORMAT = Buffer.from([0, 0, 0, 0, 32, 24, 0, 1, 0, 255, 0, 255, 0, 255, 0, 8, 16, 0, 0, 0]);

/** VNC encrypts the challenge with DES. The key is the password's first eight bytes, each with its bits reversed. */
function answerChallenge(challenge: Buffer, password: string): Buffer {
  const mirror = (byte: number): number =>
    Number.parseInt(byte.toString(2).padStart(8, '0').split('').reverse().join(''), 2);
  const key = Buffer.alloc(8);
  key.write(password, 'latin1');
  const mirrored = key.map(mirror);
  // OpenSSL 3 has no single DES; triple DES with one key is the same.
  return createCipheriv('des-ede3-ecb', Buffer.concat([mirrored, mirrored, mirrored]), null).update(challenge);
}

export class RfbClient {
  readonly #reader: ByteReader;
  #width = 0;
  #height = 0;

  constructor(
    incoming: AsyncIterable<Buffer>,
    private readonly send: (bytes: Buffer) => void,
  ) {
    this.#reader = new ByteReader(incoming);
  }

  async logIn(password: string): Promise<void> {
    const reader = this.#reader;
    if (!/^RFB 003\.(008|889)\n$/.test((await reader.read(12)).toString('latin1')))
      throw new Error('it does not speak VNC 3.8');
    this.send(Buffer.from('RFB 003.008\n'));
    const offered = await reader.read(await reader.number(1));
    if (offered.length === 0) throw new Error(await this.#readText());
    const security = [VNC_AUTHENTICATION, NO_SECURITY].find((type) => offered.includes(type));
    if (!security) throw new Error(`it offers only the VNC security types ${offered.join(', ')}`);
    this.send(Buffer.from([security]));
    if (security === VNC_AUTHENTICATION) this.send(answerChallenge(await reader.read(16), password));
    if ((await reader.number(4)) !== 0) throw new Error('it refused the one-time password');

    // The session is shared, so that a person who is watching stays connected.
    this.send(Buffer.from([1]));
    this.#resize(await reader.number(2), await reader.number(2));
    await reader.read(16);
    await this.#readText();
    const encodings = Buffer.from([2, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0]);
    encodings.writeInt32BE(RAW, 4);
    encodings.writeInt32BE(DESKTOP_SIZE, 8);
    this.send(Buffer.concat([SET_PIXEL_FORMAT, encodings]));
  }

  key(keysym: number, down: boolean): void {
    const event = Buffer.from([4, Number(down), 0, 0, 0, 0, 0, 0]);
    event.writeUInt32BE(keysym, 4);
    this.send(event);
  }

  /** Asks until every pixel has come, since a screen can arrive in parts or change its size meanwhile. */
  async capture(): Promise<Picture> {
    let canvas = this.#blank();
    this.#askForScreen();
    for (let messages = 0; messages < MAX_MESSAGES; messages++) {
      if (!(await this.#nextIsUpdate())) continue;
      for (let rectangles = await this.#reader.number(2); rectangles > 0; rectangles--)
        canvas = await this.#paint(canvas);
      if (!canvas.painted.includes(0)) return canvas;
      this.#askForScreen();
    }
    throw new Error('it never sent a whole screen');
  }

  #blank(): Canvas {
    const [width, height] = [this.#width, this.#height];
    return { width, height, rgb: Buffer.alloc(width * height * 3), painted: new Uint8Array(width * height) };
  }

  #resize(width: number, height: number): void {
    if (width * height === 0 || width * height > MAX_PIXELS) throw new Error(`its screen is ${width}×${height}`);
    [this.#width, this.#height] = [width, height];
  }

  #askForScreen(): void {
    const request = Buffer.from([3, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    request.writeUInt16BE(this.#width, 6);
    request.writeUInt16BE(this.#height, 8);
    this.send(request);
  }

  /** Reads a message's head, and skips the message unless it is a screen update. */
  async #nextIsUpdate(): Promise<boolean> {
    const reader = this.#reader;
    const type = await reader.number(1);
    if (type === 0) await reader.read(1);
    else if (type === 1) await reader.read((await reader.read(5)).readUInt16BE(3) * 6);
    else if (type === 3) await reader.read(3).then(() => this.#readText());
    else if (type !== 2) throw new Error(`it sent a VNC message of the unknown type ${type}`);
    return type === 0;
  }

  async #paint(canvas: Canvas): Promise<Canvas> {
    const head = await this.#reader.read(12);
    const [left = 0, top = 0, width = 0, height = 0] = [0, 2, 4, 6].map((at) => head.readUInt16BE(at));
    const encoding = head.readInt32BE(8);
    if (encoding === DESKTOP_SIZE) {
      this.#resize(width, height);
      return this.#blank();
    }
    if (encoding !== RAW || left + width > canvas.width || top + height > canvas.height)
      throw new Error('it sent a malformed screen update');
    for (let y = top; y < top + height; y++) {
      const row = await this.#reader.read(width * 4);
      const start = y * canvas.width + left;
      for (let at = 0; at < width * 3; at++) canvas.rgb[start * 3 + at] = row[at + Math.floor(at / 3)] ?? 0;
      canvas.painted.fill(1, start, start + width);
    }
    return canvas;
  }

  async #readText(): Promise<string> {
    const length = await this.#reader.number(4);
    if (length > MAX_TEXT_BYTES) throw new Error('it sent an oversized text');
    return (await this.#reader.read(length)).toString('utf8', 0, 200);
  }
}

interface Canvas extends Picture {
  painted: Uint8Array;
}
