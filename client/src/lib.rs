//! A client for agenthost.
