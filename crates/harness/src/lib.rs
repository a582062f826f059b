//! Runs real quorate, etcd and Kubernetes processes for tests.
