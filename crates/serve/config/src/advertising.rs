//! Putting the machine's own address in place of one such as 0.0.0.0, which nobody else could dial.

use std::net::{IpAddr, SocketAddr};

use quorate_net::Endpoint;

use crate::config::Config;

impl Config {
    /// Whether the member would advertise an address such as 0.0.0.0, and so needs [`Config::advertise_at`].
    pub fn lacks_address(&self) -> bool {
        self.entry.has_own_defaults()
            && self.advertise_peer_urls.iter().chain(&self.advertise_client_urls).any(is_anywhere)
    }

    pub fn advertise_at(&mut self, address: IpAddr) {
        for urls in [&mut self.advertise_peer_urls, &mut self.advertise_client_urls] {
            for url in urls.iter_mut().filter(|url| is_anywhere(url)) {
                *url = Endpoint::at(url.is_tls(), SocketAddr::new(address, url.port().unwrap_or_default()));
            }
            urls.sort();
            urls.dedup();
        }
    }
}

fn is_anywhere(url: &Endpoint) -> bool {
    !url.is_unix() && url.host().parse().is_ok_and(|address: IpAddr| address.is_unspecified())
}

#[cfg(test)]
mod tests {
    use crate::testing::config;

    #[test]
    fn addresses_that_are_not_given_are_the_machines() {
        let urls = |args| {
            let mut config = config(args);
            assert!(config.lacks_address());
            config.advertise_at("fd00::1".parse().unwrap());
            let all =
                [config.listen_peer_urls, config.advertise_peer_urls, config.advertise_client_urls].concat();
            all.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(
            urls("--discover=dns:store"),
            "http://0.0.0.0:2380 http://[fd00::1]:2380 http://localhost:2379"
        );
        assert_eq!(
            urls("--join=http://a:1 --peer-auto-tls --listen-client-urls=http://0.0.0.0:9"),
            "https://0.0.0.0:2380 https://[fd00::1]:2380 http://[fd00::1]:9"
        );
        assert!(!config("--join=http://a:1 --listen-peer-urls=http://10.0.0.1:1").lacks_address());
    }
}
