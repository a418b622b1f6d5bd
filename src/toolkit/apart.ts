import * as z from 'zod';

export const apart = z
  .array(z.string().trim())
  .max(64)
  .optional()
  .describe('Selectors (`tag:dns`) whose guests must not share a node or restart together.');
