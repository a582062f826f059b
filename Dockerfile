# docker build --tag quorate:0.2.0 .

# Both stages are of one Debian release, so that the binary meets the C library that it was linked against.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p quorate \
 && install -D --strip target/release/quorate /programs/quorate \
 && ln -s quorate /programs/etcd \
 && mkdir /empty

# The C library and the CA roots, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /programs/ /usr/local/bin/
# A new Docker volume takes its owner from the folder that it covers.
COPY --from=build --chown=65532:65532 /empty/ /var/lib/quorate/
COPY LICENSE /usr/share/doc/quorate/
# A number, since Kubernetes cannot tell whether a name is root's.
USER 65532:65532
WORKDIR /var/lib/quorate
EXPOSE 2379 2380
# No entry point, as in etcd's image, so that commands which begin with `etcd` keep working.
CMD ["/usr/local/bin/quorate"]
