//! What commands add when they call a gateway.

use agenthost_client::{Client, v1::ListHostsRequest};

use super::{Globals, output};

/// For a list of every workspace, which a gateway makes without the hosts that it cannot reach.
pub async fn note_missing_hosts(client: &Client, globals: &Globals) {
    if !globals.is_remote() {
        return;
    }
    // An older host and a workspace's token have no such call, and no other hosts to miss.
    let Ok(listed) = client.host().list_hosts(ListHostsRequest {}).await else { return };
    for host in listed.get_ref().hosts.iter().filter(|host| host.slow || host.unreachable && !host.released) {
        let how = if host.slow { "slow to answer" } else { "out of reach" };
        output::note(format!("The host {} is {how}, so this may lack some of what it has.", host.name));
    }
}
