//! The gRPC API of agenthost. The `.proto` files in this crate are its reference.

/// Package `agenthost.v1`.
#[allow(clippy::large_enum_variant, reason = "generated code")]
pub mod v1 {
    include!("generated/agenthost.v1.rs");

    // `Turn` is `Eq` and `Hash`, so what it holds must be. A host never sends a cost that is NaN.
    impl Eq for Usage {}

    impl std::hash::Hash for Usage {
        fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
            (self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens).hash(state);
        }
    }
}

/// The encoded `FileDescriptorSet` of the API, comments included.
pub const FILE_DESCRIPTOR_SET: &[u8] = include_bytes!("generated/descriptors.bin");

/// The `domain` of every `google.rpc.ErrorInfo` that the host sends.
pub const ERROR_DOMAIN: &str = "agenthost";

/// The response header of WatchUiSession that holds the cursor at which the stream starts.
pub const CURSOR_HEADER: &str = "agenthost-cursor";

/// The byte that `agenthost relay` sends first on the host's socket. The host then takes no pid from that connection.
pub const RELAY_MARK: u8 = b'>';

/// The response header of GetStatus by which a host says that it knows [`RELAY_MARK`].
pub const RELAY_HEADER: &str = "agenthost-relay";

/// The response header in which a gateway names the hosts that its answer lacks, with commas between.
pub const MISSING_HOSTS_HEADER: &str = "agenthost-missing-hosts";

/// The request header of OpenUiSession in which a gateway chooses the id: `ui-` and 32 random hex digits.
pub const UI_SESSION_HEADER: &str = "agenthost-ui-session";

/// The response header by which a watch promises the `synced` that its request's `want_synced` asks for.
pub const SYNCED_HEADER: &str = "agenthost-synced";
