import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readSettings } from '../../src/core/settings/index.ts';
import { envFor, scratchFolder, startLab } from '../support/lab.ts';

test('with PVE_RESULTS=text there is the same text, and neither JSON nor an output schema', async () => {
  const lab = await startLab();
  const { tools, call } = await lab.connect({ env: { PVE_RESULTS: 'Text' } });
  expect(tools.filter((tool) => 'outputSchema' in tool)).toEqual([]);
  expect(lab.tools.filter((tool) => !tool.outputSchema)).toEqual([]);
  expect(await call('pve_list')).toEqual({ ...(await lab.call('pve_list')), data: null });

  const { text } = await call('pve_destroy', { vmid: 120, stop: true });
  await call('pve_destroy', { vmid: 120, stop: true, confirm: /confirm "(.+?)"/.exec(text)?.[1] });
  expect(lab.sim.guests.has(120)).toBe(false);
});

test("a caller's results win over the variable, and the variable over the file", async () => {
  const lab = await startLab();
  const PVE_CONFIG = join(scratchFolder(), 'config.toml');
  writeFileSync(
    PVE_CONFIG,
    'results = "text"\n[callers.ci]\nsubject = "a"\nresults = "both"\n[callers.chat]\nsubject = "b"',
  );
  const hasJson = async (caller?: string, PVE_RESULTS?: string) =>
    (await (await lab.connect({ caller, env: { PVE_CONFIG, PVE_RESULTS } })).ok('pve_list')) !== null;
  expect([await hasJson(), await hasJson('chat'), await hasJson('ci', 'text'), await hasJson('chat', 'both')]).toEqual([
    false,
    false,
    true,
    true,
  ]);
  expect(() => readSettings({ ...envFor(lab.sim, lab.stateDir), PVE_RESULTS: 'json' })).toThrow(
    'PVE_RESULTS cannot be used: expected both, text, not "json"',
  );
});
