import { expect, test } from 'vitest';
import { Redactor } from '../../src/guard/redaction.ts';

test('after a year of logins, the password and the live tickets are hidden, and the oldest are forgotten', () => {
  const redactor = new Redactor();
  redactor.add('sesame');
  for (let hour = 1; hour <= 8760; hour++) redactor.add(`<ticket ${hour}>`, true);
  expect(redactor.text('sesame <ticket 8760> %3Cticket%208758%3E <ticket 1>')).toBe(
    '[redacted] [redacted] [redacted] <ticket 1>',
  );
});
