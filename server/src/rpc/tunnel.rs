//! TunnelService.

use std::net::Ipv4Addr;
use std::sync::Arc;

use agenthost_core::Reason;
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::tunnel_service_server::TunnelService;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Streaming};

use super::{Dashboard, Reply, Streamed, stream_until};
use crate::error::status;

const PIECE_BYTES: usize = 32 << 10;

pub struct Tunnel {
    pub dashboard: Arc<Dashboard>,
    pub finished: CancellationToken,
}

#[tonic::async_trait]
impl TunnelService for Tunnel {
    type TunnelDashboardStream = Streamed<pb::TunnelDashboardResponse>;

    async fn tunnel_dashboard(
        &self,
        call: Request<Streaming<pb::TunnelDashboardRequest>>,
    ) -> Reply<Self::TunnelDashboardStream> {
        let refuse = |why: String| {
            status(Reason::DashboardUnavailable.because(format!("{why}. Run `agenthost dashboard` again.")))
        };
        let port = self.dashboard.port().ok_or_else(|| refuse("The dashboard is not open".into()))?;
        let connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await;
        let connection = connection.map_err(|error| refuse(format!("The dashboard does not answer: {error}")))?;
        connection.set_nodelay(true).ok();
        let ((from_page, mut to_page), mut from_browser) = (connection.into_split(), call.into_inner());
        let upward = async move {
            while let Ok(Some(message)) = from_browser.message().await {
                // The listener may close early with an answer, which is still to be read.
                to_page.write_all(&message.data).await.ok();
            }
        };
        let downward = stream::unfold(from_page, async |mut from_page| {
            let mut data = Vec::with_capacity(PIECE_BYTES);
            from_page.read_buf(&mut data).await.ok().filter(|count| *count > 0)?;
            Some((pb::TunnelDashboardResponse { data }, from_page))
        });
        stream_until(&self.finished, downward.take_until(upward))
    }
}
