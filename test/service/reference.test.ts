import { expect, test } from 'vitest';
import { toolReference } from '../../scripts/tool-reference.ts';

test('docs/reference/tools.md matches the definitions (npm run docs rewrites it)', async () => {
  await expect(toolReference()).toMatchFileSnapshot('../../docs/reference/tools.md');
});
