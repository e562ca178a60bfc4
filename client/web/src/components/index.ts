export { ConversationView, type ConversationViewProps } from "./conversation/ConversationView.js";
export { Markdown } from "./Markdown.js";
export { Questions, type QuestionsProps } from "./question/Questions.js";
export { ProcessOutput } from "./terminal/ProcessOutput.js";
export { TerminalView, type TerminalViewProps } from "./terminal/TerminalView.js";
export { describeError } from "./words.js";
