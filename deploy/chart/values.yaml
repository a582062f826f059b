# Voting members: 1, 3 or 5. Changing it takes two steps: see docs/guides/deploying.md.
size: 3
# Pods, or 0 for as many as `size`. Any beyond it pass their clients on until a member's place falls free.
replicas: 0

image:
  repository: quorate
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Kubernetes lets neither change after the install.
storage:
  size: 8Gi
  # The default class if empty.
  className: ""

# Secrets with tls.crt, tls.key and ca.crt, as cert-manager makes them. Callers then need a certificate from that CA.
tls:
  clientSecret: ""
  peerSecret: ""

backup:
  # s3://, gs:// or az://
  url: ""
  # A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID.
  credentialsSecret: ""
  # A Secret whose `key` encrypts the backup.
  keySecret: ""
  # Empty pods found no cluster while the backup holds data. To begin empty all the same, give the value that they log.
  freshStart: ""

# Such as --enable-v2 or --auto-compaction-retention=1h.
extraArgs: []

# Admits only the release's own pods to the peer port.
networkPolicy: true
# Who may call the client port, in the form of a NetworkPolicy's `from`. Anyone if empty.
networkPolicyClients: []

# For the Prometheus operator.
monitoring:
  podMonitor: false
  # The rules of alerts.yaml, for the pods that the PodMonitor scrapes.
  prometheusRule: false
  # Those by which your Prometheus selects the two.
  labels: {}

# `required` gives each pod a node of its own, or leaves it pending. `preferred` also fits a smaller cluster.
spread: preferred

clusterDomain: cluster.local
resources:
  requests: {cpu: 100m, memory: 128Mi}
serviceAccountName: ""
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
