//! Holds a host's lease in a pool for as long as the host answers.

use std::convert::Infallible;
use std::time::Duration;

use agenthost_client::{Client, StatusExt};
use agenthost_proto::v1::GetStatusRequest;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use crate::config::{EtcdOptions, SetupError, check_name, check_url};
use crate::error::{Result, invalid, unreachable};
use crate::etcd::{Cluster, Etcd, Lease};

pub struct Membership {
    etcd: Etcd,
    name: String,
    url: String,
    life: Duration,
    lease: Option<Lease>,
}

impl Membership {
    /// `url` is where gateways call the host, and `life` how long its lease outlasts its last answer.
    pub fn new(etcd: EtcdOptions, name: String, url: String, life: Duration) -> Result<Self, SetupError> {
        let cluster = Cluster::new(etcd)?;
        check_name("host", &name).and_then(|()| check_url(&url)).map_err(SetupError)?;
        Ok(Self { etcd: Etcd::new(cluster, life), name, url, life, lease: None })
    }

    /// It outlasts outages of the host and of etcd, and returns only what waiting would not mend.
    pub async fn keep(&mut self, host: &Client) -> Result<Infallible> {
        let mut last_fault = String::new();
        loop {
            match self.renew(host).await {
                Ok(()) => last_fault.clear(),
                Err(fault) if matches!(fault.code(), Code::AlreadyExists | Code::InvalidArgument) => return Err(fault),
                Err(fault) => {
                    self.lease = None;
                    if fault.message() != last_fault {
                        tracing::warn!(cause = fault.message(), "has no lease");
                        last_fault = fault.message().to_owned();
                    }
                }
            }
            sleep(if self.lease.is_some() { self.life / 3 } else { self.life / 10 }).await;
        }
    }

    async fn renew(&mut self, host: &Client) -> Result<()> {
        let answer = timeout(self.life, host.host().get_status(GetStatusRequest {})).await;
        let answer = answer.unwrap_or_else(|_| Err(Status::unavailable("it is silent")));
        let status =
            answer.map_err(|status| unreachable(format!("The host does not answer: {}", status.root_cause())))?;
        if status.get_ref().gateway {
            return Err(invalid("A gateway cannot join a pool. Run `join` beside a host."));
        }
        if let Some(lease) = &mut self.lease {
            return lease.renew().await;
        }
        self.lease = Some(self.etcd.join(&self.name, &self.url, &status.get_ref().host_id, self.life).await?);
        tracing::info!(host = self.name, url = self.url, "joined the pool");
        Ok(())
    }

    /// Gives the lease up. The host then takes no new workspace, and keeps those that it has.
    pub async fn leave(self) {
        if let Some(lease) = self.lease {
            lease.revoke().await;
        }
    }
}
