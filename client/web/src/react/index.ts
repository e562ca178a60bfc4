export { AgentHostProvider, useAgentHost } from "./context.js";
export { useMirrorStatus, useTerminalAgentBinding, useTerminalAgentBindings, useWorkspaceIds } from "./hooks.js";
export { AgentIcon, type AgentIconProps, PaneIcon, type PaneIconProps } from "./icon.js";
export type { Mark } from "./marks.js";
export { type UseConversation, useConversation, type UseOpenQuestions, useOpenQuestions } from "./stores.js";
