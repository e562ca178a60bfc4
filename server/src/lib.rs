//! The host behind the `agenthost` command.
