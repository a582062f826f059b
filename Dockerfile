# docker build --tag quorate:0.2.0 .
# docker build --target etcd --tag registry.example.com/quorate/etcd:3.7.0-0.2.0 .

# These two are of one Debian release, so that the binary meets the C library that it was linked against.
ARG RUST_IMAGE=rust:1.95-bookworm
# The C library and the CA roots, and no shell.
ARG BASE_IMAGE=gcr.io/distroless/cc-debian12
# The etcd project's own, for its etcdctl and etcdutl.
ARG ETCD_IMAGE=gcr.io/etcd-development/etcd:v3.7.4

FROM ${RUST_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p quorate \
 && install -D --strip target/release/quorate /programs/quorate \
 && ln -s quorate /programs/etcd \
 && mkdir /empty

FROM ${BASE_IMAGE} AS base
COPY --from=build /programs/ /usr/local/bin/
COPY LICENSE /usr/share/doc/quorate/
EXPOSE 2379 2380

FROM ${ETCD_IMAGE} AS tools

# Stands in for etcd's image under kubeadm, whose data folder and keys are root's.
FROM base AS etcd
COPY --from=tools /usr/local/bin/etcdctl /usr/local/bin/etcdutl /usr/local/bin/
USER 0:0
CMD ["/usr/local/bin/etcd"]

FROM base
# A new Docker volume takes its owner from the folder that it covers.
COPY --from=build --chown=65532:65532 /empty/ /var/lib/quorate/
# A number, since Kubernetes cannot tell whether a name is root's.
USER 65532:65532
WORKDIR /var/lib/quorate
# No entry point, as in etcd's image, so that commands which begin with `etcd` keep working.
CMD ["/usr/local/bin/quorate"]
