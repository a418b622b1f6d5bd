import { crc32, deflateSync } from 'node:zlib';

export interface Picture {
  width: number;
  height: number;
  rgb: Buffer;
}

const SIGNATURE = Buffer.from([0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a]);

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function chunk(type: string, data: Buffer): Buffer {
  const body = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([uint32(data.length), body, uint32(crc32(body))]);
}

export function toPng({ width, height, rgb }: Picture): Buffer {
  const stride = width * 3;
  // Each row starts with its filter, and 0 is none.
  const rows = Buffer.alloc((stride + 1) * height);
  for (let y = 0; y < height; y++) rgb.copy(rows, y * (stride + 1) + 1, y * stride, (y + 1) * stride);
  const eightBitRgb = Buffer.from([8, 2, 0, 0, 0]);
  const header = Buffer.concat([uint32(width), uint32(height), eightBitRgb]);
  return Buffer.concat([
    SIGNATURE,
    chunk('IHDR', header),
    chunk('IDAT', deflateSync(rows)),
    chunk('IEND', Buffer.alloc(0)),
  ]);
}

/** Scales a picture to half its width and height by averaging four pixels into one. */
export function halve({ width, height, rgb }: Picture): Picture {
  const half = { width: width >> 1, height: height >> 1, rgb: Buffer.alloc((width >> 1) * (height >> 1) * 3) };
  for (let at = 0; at < half.rgb.length; at++) {
    const pixel = Math.floor(at / 3);
    const from = (Math.floor(pixel / half.width) * 2 * width + (pixel % half.width) * 2) * 3 + (at % 3);
    const below = from + width * 3;
    half.rgb[at] = ((rgb[from] ?? 0) + (rgb[from + 3] ?? 0) + (rgb[below] ?? 0) + (rgb[below + 3] ?? 0)) >> 2;
  }
  return half;
}
