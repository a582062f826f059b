# Three members with volumes, at http://store:2379. The chart adds TLS, backups, spreading and a network policy.
apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  selector: {app: store}
  ports:
    - {name: client, port: 2379}
---
apiVersion: v1
kind: Service
metadata:
  name: store-peers
spec:
  clusterIP: None
  # No pod is ready until they have found each other.
  publishNotReadyAddresses: true
  selector: {app: store}
  ports:
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  replicas: 3
  serviceName: store-peers
  # In order, the second pod would wait for the first, which cannot be ready alone.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers:
        - name: store
          image: quorate:0.2.0
          command:
            - quorate
            - --discover=dns:store-peers.$(NAMESPACE).svc.cluster.local
            - --cluster-size=3
            - --stop-in-turn
            - --listen-client-urls=http://0.0.0.0:2379
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          readinessProbe:
            httpGet: {path: /readyz, port: 2379}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/quorate}
      # A rollout ignores the disruption budget, so a member that is told to stop waits until the others are up.
      terminationGracePeriodSeconds: 86400
      securityContext:
        # The image's user must be able to write to the volume.
        fsGroup: 65532
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: store
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: store}
