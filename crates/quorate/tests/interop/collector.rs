//! Takes OpenTelemetry spans over gRPC. That it reads kube-apiserver's shows that quorate declares the messages rightly.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use quorate_proto::otlp::{Attribute, ExportRequest, Span, value::Kind};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone)]
pub struct Collector {
    pub address: String,
    /// Each also has its resource's attributes.
    spans: Arc<Mutex<Vec<Span>>>,
}

impl Collector {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let collector = Self { address: listener.local_addr().unwrap().to_string(), spans: Arc::default() };
        let own = collector.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(own.clone().serve(socket));
            }
        });
        collector
    }

    pub fn find(&self, is_it: impl Fn(&Span) -> bool) -> Option<Span> {
        self.spans.lock().iter().find(|span| is_it(span)).cloned()
    }

    async fn serve(self, socket: TcpStream) -> Result<(), h2::Error> {
        let mut connection = h2::server::handshake(socket).await?;
        while let Some((request, reply)) = connection.accept().await.transpose()? {
            assert_eq!(request.uri().path(), "/opentelemetry.proto.collector.trace.v1.TraceService/Export");
            tokio::spawn(self.clone().take(request.into_body(), reply));
        }
        Ok(())
    }

    async fn take(
        self,
        mut body: h2::RecvStream,
        mut reply: h2::server::SendResponse<Bytes>,
    ) -> Result<(), h2::Error> {
        let mut bytes = Vec::new();
        while let Some(piece) = body.data().await.transpose()? {
            body.flow_control().release_capacity(piece.len())?;
            bytes.extend(piece);
        }
        for of_one in ExportRequest::decode(&bytes[5..]).unwrap().resources {
            for mut span in of_one.scopes.into_iter().flat_map(|scope| scope.spans) {
                span.attributes.extend(of_one.resource.iter().flat_map(|it| it.attributes.clone()));
                self.spans.lock().push(span);
            }
        }
        let head = http::Response::builder().header("content-type", "application/grpc").body(()).unwrap();
        let mut stream = reply.send_response(head, false)?;
        stream.send_data(vec![0; 5].into(), false)?;
        stream.send_trailers([("grpc-status".parse().unwrap(), 0.into())].into_iter().collect())
    }
}

pub fn has(span: &Span, key: &str, text: &str) -> bool {
    span.attributes.contains(&Attribute::new(key, Kind::Text(text.into())))
}
