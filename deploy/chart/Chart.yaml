apiVersion: v2
name: quorate
description: A drop-in replacement for etcd, as a StatefulSet that forms its own cluster
type: application
version: 0.2.0
appVersion: 0.2.0
