import { X509Certificate } from 'node:crypto';
import { DAY } from '../common/clock.ts';

export interface Certificates {
  caPem: string;
  leafPem: string;
  leafKey: string;
  fingerprint: string;
}

let cached: Promise<Certificates> | undefined;

/** A cluster CA and one node certificate, made once per process. */
export function certificates(): Promise<Certificates> {
  cached ??= issue();
  return cached;
}

async function issue(): Promise<Certificates> {
  const { generate } = (await import('selfsigned')).default;
  // TLS clients judge validity by the real time, whatever the simulated clock says.
  const common = {
    keyType: 'ec',
    algorithm: 'sha256',
    notBeforeDate: new Date(Date.now() - DAY),
    notAfterDate: new Date(Date.now() + 365 * DAY),
  } as const;
  const ca = await generate([{ name: 'commonName', value: 'Simulated cluster CA' }], {
    ...common,
    extensions: [
      { name: 'basicConstraints', cA: true, critical: true },
      { name: 'keyUsage', keyCertSign: true, cRLSign: true, critical: true },
    ],
  });
  const leaf = await generate([{ name: 'commonName', value: 'oak.example.test' }], {
    ...common,
    ca: { key: ca.private, cert: ca.cert },
    extensions: [
      { name: 'basicConstraints', cA: false },
      { name: 'extKeyUsage', serverAuth: true },
      {
        name: 'subjectAltName',
        altNames: [
          { type: 2, value: 'localhost' },
          { type: 7, ip: '127.0.0.1' },
          { type: 7, ip: '::1' },
        ],
      },
    ],
  });
  return {
    caPem: ca.cert,
    leafPem: leaf.cert,
    leafKey: leaf.private,
    fingerprint: new X509Certificate(leaf.cert).fingerprint256,
  };
}
