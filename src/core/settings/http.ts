import type { Source } from './source.ts';

export const HTTP_KEYS = ['http_token', 'http_token_file'] as const;

export interface HttpSettings {
  /** Of one caller, who has the server's full rights. */
  token?: string;
}

export function readHttp(source: Source<(typeof HTTP_KEYS)[number]>): HttpSettings {
  return { token: source.secret('http_token') };
}
