import { type IncomingHttpHeaders, STATUS_CODES } from 'node:http';
import { isRecord, parseJson } from '../core/json.ts';

export interface HttpReply {
  status: number;
  reason: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** Whether a text says no more than the status does, as when a reverse proxy has replaced the reason phrase. */
export function isStockPhrase(text: string, status: number): boolean {
  const stock = ['', STATUS_CODES[status]?.toLowerCase(), `status code ${status}`, 'unknown', 'unknown status'];
  return stock.includes(text.trim().toLowerCase());
}

export function isMarkup(body: string): boolean {
  return /^\s*</.test(body);
}

/**
 * Whether something in front of Proxmox made this error reply itself. Reverse proxies replace the `Server` header of
 * what they pass on too, so that header can only show that a reply is Proxmox's.
 */
export function isGatewayError({ status, reason, headers, body }: HttpReply): boolean {
  if (status === 200) return false;
  const json = parseJson(body);
  if (isRecord(json) && ('data' in json || isRecord(json.errors))) return false;
  if (isMarkup(body) || isRecord(json)) return true;
  if (String(headers.server).startsWith('pve-api-daemon')) return false;
  // The errors of Proxmox's HTTP layer are plain text or empty, and have only these statuses.
  if (status === 401) return headers['www-authenticate'] !== undefined || (!!body && isStockPhrase(body, status));
  if (status === 400) return isStockPhrase(reason, status);
  if (status === 403) return ![reason, body].some((text) => text.startsWith('Permission check failed'));
  if (status === 500) return isStockPhrase(reason, status) && isStockPhrase(body, status);
  return status !== 501 && status !== 506 && status < 595;
}
