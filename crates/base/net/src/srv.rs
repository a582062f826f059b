//! Finding members in DNS SRV records, under the names that etcd uses.

use hickory_resolver::{TokioResolver, proto::rr::RData};

use crate::{Endpoint, Error};

/// The targets of `_SERVICE-ssl[-NAME]._tcp.DOMAIN` as https URLs, then those of `_SERVICE[-NAME]._tcp.DOMAIN` as
/// http ones. `service` is `etcd-client` or `etcd-server`, and `name` may be empty.
///
/// It asks the servers in `/etc/resolv.conf`, and fails only if neither name yields a target.
pub async fn lookup(service: &str, name: &str, domain: &str) -> Result<Vec<Endpoint>, Error> {
    let resolver = TokioResolver::builder_tokio().and_then(|builder| builder.build()).map_err(|error| {
        Error(format!("cannot look up SRV records: {error}; name a DNS server in /etc/resolv.conf"))
    })?;
    let suffix = if name.is_empty() { String::new() } else { format!("-{name}") };
    let (secure, plain) = tokio::join!(
        targets(&resolver, "https", format!("_{service}-ssl{suffix}._tcp.{domain}")),
        targets(&resolver, "http", format!("_{service}{suffix}._tcp.{domain}")),
    );
    if let (Err(secure), Err(plain)) = (&secure, &plain) {
        return Err(Error(format!(
            "found no members in DNS: {secure}, and {plain}; publish either, or correct --discovery-srv"
        )));
    }
    Ok([secure, plain].into_iter().flatten().flatten().collect())
}

/// The URLs in one name's records, or an error if there are none. They are sorted, since DNS servers rotate their
/// answers.
async fn targets(resolver: &TokioResolver, scheme: &str, name: String) -> Result<Vec<Endpoint>, String> {
    let records = match resolver.srv_lookup(name.as_str()).await {
        Ok(found) => found.answers().to_vec(),
        Err(error) if error.is_no_records_found() => Vec::new(),
        Err(error) => return Err(format!("{name} cannot be looked up ({error})")),
    };
    let urls = records.iter().filter_map(|record| match &record.data {
        // A target of "." says that there is no such service.
        RData::SRV(srv) if !srv.target.is_root() => {
            Some(format!("{scheme}://{}:{}", srv.target.to_ascii().trim_end_matches('.'), srv.port).parse())
        }
        _ => None,
    });
    let mut urls: Vec<Endpoint> =
        urls.collect::<Result<_, _>>().map_err(|error| format!("{name} has a bad target ({error})"))?;
    urls.sort();
    urls.dedup();
    if urls.is_empty() { Err(format!("{name} has no SRV record")) } else { Ok(urls) }
}
