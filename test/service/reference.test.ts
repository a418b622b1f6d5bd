import { expect, test } from 'vitest';
import { toolReference } from '../../scripts/tool-reference.ts';

test('docs/tools.md matches the definitions (npm run docs rewrites it)', async () => {
  await expect(toolReference()).toMatchFileSnapshot('../../docs/tools.md');
});
