//! Stands in for `etcd.rs` in a build without the `etcd` feature. No value of its types can be made.

use std::convert::Infallible;
use std::time::Duration;

use crate::config::{EtcdOptions, SetupError};
use crate::error::Result;
use crate::registry::{Claim, Records};

pub struct Cluster(Infallible);

pub struct Etcd(Infallible);

pub enum Lease {}

impl Cluster {
    pub fn new(_: EtcdOptions) -> Result<Self, SetupError> {
        let fix = "Install `protoc`, and build it with `cargo install --locked --path . --features etcd`.";
        Err(SetupError(format!("This agenthost was built without etcd. {fix}")))
    }
}

impl Etcd {
    pub fn new(cluster: Cluster, _: Duration) -> Self {
        Self(cluster.0)
    }

    pub async fn follow(&self, _: &parking_lot::Mutex<Records>, _: impl Fn()) {
        match self.0 {}
    }

    pub async fn swap(&self, _: &str, _: Claim, _: Option<&str>) -> Result<(bool, Claim)> {
        match self.0 {}
    }

    pub async fn set_released(&self, _: &str, _: bool) -> Result<()> {
        match self.0 {}
    }

    pub async fn join(&self, _: &str, _: &str, _: &str, _: Duration) -> Result<Lease> {
        match self.0 {}
    }
}

impl Lease {
    pub async fn renew(&mut self) -> Result<()> {
        match *self {}
    }

    pub async fn revoke(self) {
        match self {}
    }
}
