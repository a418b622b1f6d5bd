import * as z from 'zod';
import { bytesOf, maybe, text } from '../pve/values.ts';

const FILLER = /^(no content|-- No entries --)$/;

export const pagedLines = z
  .array(z.object({ t: maybe(text) }))
  .transform((rows) => rows.map(({ t = '' }) => bytesOf(t).toString()).filter((line) => !FILLER.test(line)));
