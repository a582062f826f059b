//! quorate's client APIs: gRPC, JSON and health.
