import { resolve } from 'node:path';
import { ANTHROPIC, CHAT_COMPLETIONS, GEMINI, RESPONSES, type Wire } from './wires.ts';

const PROGRAMS = resolve('test/system/clients/programs/node_modules');

interface Assistant {
  /** The packages' install scripts are not run, so native programs are named where they were unpacked. */
  program: string;
  wire: Wire;
  /** Points it at the stand-in model, with telemetry and update checks off. What `setup` printed is left as it is. */
  headless(model: string): { args: string[]; env: Record<string, string>; files?: Record<string, object> };
}

const PROMPT = 'Look after my cluster.';
const KEY = 'stand-in';

export const ASSISTANTS = {
  'claude-code': {
    program: `${PROGRAMS}/@anthropic-ai/claude-code-linux-${process.arch}/claude`,
    wire: ANTHROPIC,
    headless: (model) => ({
      args: ['-p', PROMPT, '--allowedTools', 'mcp__proxmox'],
      env: {
        ANTHROPIC_BASE_URL: model,
        ANTHROPIC_API_KEY: KEY,
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
        DISABLE_TELEMETRY: '1',
        DISABLE_AUTOUPDATER: '1',
      },
    }),
  },
  codex: {
    program: `${PROGRAMS}/@openai/codex/bin/codex.js`,
    wire: RESPONSES,
    headless: (model) => ({
      args: [
        'exec',
        '--skip-git-repo-check',
        ...[
          'model="stand-in"',
          'model_provider="stand-in"',
          `model_providers.stand-in={name="stand-in",base_url="${model}/v1",wire_api="responses"}`,
          'mcp_servers.proxmox.default_tools_approval_mode="approve"',
          'check_for_update_on_startup=false',
          'analytics.enabled=false',
          'features.plugins=false',
        ].flatMap((setting) => ['-c', setting]),
        PROMPT,
      ],
      env: {},
    }),
  },
  gemini: {
    program: `${PROGRAMS}/@google/gemini-cli/bundle/gemini.js`,
    wire: GEMINI,
    headless: (model) => ({
      args: ['--approval-mode', 'yolo', '--model', 'gemini-2.5-pro', '-p', PROMPT],
      env: { GOOGLE_GEMINI_BASE_URL: model, GEMINI_API_KEY: KEY, GEMINI_CLI_TRUST_WORKSPACE: 'true' },
      files: {
        '.gemini/settings.json': {
          security: { auth: { selectedType: 'gemini-api-key' } },
          general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
          privacy: { usageStatisticsEnabled: false },
          telemetry: { enabled: false },
        },
      },
    }),
  },
  opencode: {
    program: `${PROGRAMS}/opencode-linux-${process.arch}/bin/opencode`,
    wire: CHAT_COMPLETIONS,
    headless: (model) => ({
      args: ['run', '--model', 'stand-in/stand-in', PROMPT],
      env: { OPENCODE_DISABLE_MODELS_FETCH: '1', OPENCODE_DISABLE_AUTOUPDATE: '1', npm_config_offline: 'true' },
      files: {
        'opencode.json': {
          share: 'disabled',
          provider: {
            'stand-in': {
              npm: '@ai-sdk/openai-compatible',
              options: { baseURL: `${model}/v1`, apiKey: KEY },
              models: { 'stand-in': { modalities: { input: ['text', 'image'], output: ['text'] } } },
            },
          },
        },
      },
    }),
  },
} satisfies Record<string, Assistant>;

export type AssistantName = keyof typeof ASSISTANTS;
