import { expect, test } from 'vitest';
import { type Lab, startLab } from '../support/lab.ts';

/** Reboots 120 and stops before 130. Later the call resumes the job, and the server stops again. */
async function resumeAndRestart(pauseMs: number, meanwhile?: (lab: Lab) => void) {
  const lab = await startLab();
  const args = { vmid: 'tag:prod', action: 'reboot', parallel: 1, timeout: 0 };
  const { handle } = await lab.ok('pve_power', args);
  await lab.stop();
  meanwhile?.(lab);
  await lab.clock.pass(pauseMs);
  const second = await lab.connect();
  expect(await second.ok('pve_power', args)).toMatchObject({ status: 'running', handle });
  await second.stop();
  const result = await (await lab.connect()).ok('pve_wait', { handle });
  expect(lab.writes(/reboot$/)).toHaveLength(2);
  return result;
}

test('a guest that was finished days before a job resumed is still skipped after a restart', async () => {
  expect(await resumeAndRestart(3 * 86_400_000)).toMatchObject({
    status: 'partial',
    results: [
      { vmid: 120, status: 'skipped' },
      { vmid: 130, status: 'done' },
    ],
  });
});

test('a guest that a resumed job leaves out is still named after a restart', async () => {
  const result = await resumeAndRestart(60_000, ({ sim }) => {
    sim.guest(210).config.tags = 'prod';
  });
  expect(result).toMatchObject({ status: 'partial', counts: { done: 2 } });
  expect(result.warnings.join()).toContain('also covers dns-a (210)');
});
