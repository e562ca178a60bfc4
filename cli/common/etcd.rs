//! The arguments that name a pool in etcd.

use std::path::PathBuf;

use agenthost_gateway::EtcdOptions;

#[derive(clap::Args)]
pub struct Etcd {
    /// The pool's etcd, such as http://10.0.0.1:2379. Give a cluster's members with commas between
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    etcd: Vec<String>,
    /// The pool's name, where several share one etcd
    #[arg(long, value_name = "NAME", default_value = "default", requires = "etcd")]
    pool: String,
    /// Trust this PEM certificate for etcd, in place of the system's
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca_cert: Option<PathBuf>,
    /// A PEM client certificate for etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd", "etcd_key"])]
    etcd_cert: Option<PathBuf>,
    /// The PEM key of that certificate
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
}

impl Etcd {
    pub fn options(self) -> Option<EtcdOptions> {
        let Self { etcd: urls, pool, etcd_ca_cert: ca_cert, etcd_cert, etcd_key } = self;
        (!urls.is_empty()).then(|| EtcdOptions { urls, pool, ca_cert, identity: etcd_cert.zip(etcd_key) })
    }
}
