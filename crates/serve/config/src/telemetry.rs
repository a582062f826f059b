//! etcd's flags for OpenTelemetry.

use quorate_net::Endpoint;

use crate::{error::Error, settings::Settings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracing {
    pub collector: Endpoint,
    pub service_name: String,
    /// Empty for the member's name.
    pub instance_id: String,
    pub sampled_per_million: u32,
}

impl Tracing {
    pub(crate) fn read(settings: &Settings) -> Result<Option<Self>, Error> {
        if !settings.is_on("enable-distributed-tracing") {
            return Ok(None);
        }
        let address = settings.text("distributed-tracing-address");
        let url = if address.contains("://") { address } else { format!("http://{address}") };
        let collector = url
            .parse::<Endpoint>()
            .map_err(|error| settings.invalid("distributed-tracing-address", &error.to_string()))?;
        let sampled_per_million = match settings.number("distributed-tracing-sampling-rate")? {
            rate @ 0..=1_000_000i64 => rate as u32,
            _ => {
                return Err(
                    settings.invalid("distributed-tracing-sampling-rate", "it must be from 0 to 1000000")
                );
            }
        };
        let (service_name, instance_id) = (
            settings.text("distributed-tracing-service-name"),
            settings.text("distributed-tracing-instance-id"),
        );
        Ok(Some(Self { collector, service_name, instance_id, sampled_per_million }))
    }
}
