/** What several tools say of their results. */
export const EACH_GUEST = 'Guests succeed or fail separately (`results`). Over 10 need confirmation.';

export const COMMAND_OUTPUT =
  'If `truncated`, pve_logs pages the rest. Binary output is base64, with a readable form in `stdout_text`.';
