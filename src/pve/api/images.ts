import * as z from 'zod';
import { type ApiRequest, path, type UploadFile } from '../request.ts';
import { maybe, text } from '../values.ts';
import type { Reader } from './reader.ts';

const applianceRows = z.array(
  z.object({ template: text, package: text, section: maybe(text), architecture: maybe(text) }),
);

export function getAppliances(api: Reader, node: string): Promise<z.infer<typeof applianceRows>> {
  return api.get(path`/nodes/${node}/aplinfo`, applianceRows);
}

export function downloadApplianceRequest(node: string, params: { storage: string; template: string }): ApiRequest {
  return { method: 'POST', path: path`/nodes/${node}/aplinfo`, params };
}

export function downloadUrlRequest(
  node: string,
  storage: string,
  params: {
    url: string;
    content: string;
    filename: string;
    compression?: string;
    checksum?: string;
    'checksum-algorithm'?: string;
  },
): ApiRequest {
  return { method: 'POST', path: path`/nodes/${node}/storage/${storage}/download-url`, params };
}

/** It overwrites any file of that name. The reply is a task on the node that answers, which need not be `node`. */
export function uploadRequest(
  node: string,
  storage: string,
  params: { content: string; filename: string; checksum?: string; 'checksum-algorithm'?: string },
  file: UploadFile,
): ApiRequest {
  return { method: 'POST', path: path`/nodes/${node}/storage/${storage}/upload`, params, file };
}
