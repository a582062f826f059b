# Three members, at http://store:2379 for other services and at localhost:2379 for this machine.
name: quorate

x-member: &member
  image: quorate:0.2.0
  command: quorate --discover=dns:store --cluster-size=3 --listen-client-urls=http://0.0.0.0:2379
  restart: unless-stopped
  networks:
    default:
      # Docker's DNS answers with all who share an alias.
      aliases: [store]

# The hostname names the member and its data folder, so it must outlast the container.
services:
  one:
    <<: *member
    hostname: one
    volumes: ["one:/var/lib/quorate"]
    ports: ["127.0.0.1:2379:2379"]
  two:
    <<: *member
    hostname: two
    volumes: ["two:/var/lib/quorate"]
  three:
    <<: *member
    hostname: three
    volumes: ["three:/var/lib/quorate"]

volumes:
  one:
  two:
  three:
