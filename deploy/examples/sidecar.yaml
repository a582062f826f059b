# The replicas of an application share one store, which each finds on its own localhost. There are no volumes:
# the data outlasts rollouts and the loss of one pod at a time, but not of most at once.
apiVersion: v1
kind: Service
metadata:
  name: app-peers
spec:
  clusterIP: None
  # No pod is ready until they have found each other.
  publishNotReadyAddresses: true
  selector: {app: app}
  ports:
    - {name: peer, port: 2380}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  # Any beyond --cluster-size pass their clients on to a member.
  replicas: 3
  strategy:
    # An old pod then always has a new one to hand its place to.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      containers:
        # Stands for your application. It signs a list, and prints who is on it.
        - name: app
          image: curlimages/curl:8.11.1
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while sleep 2; do
                curl -sS -m 5 -o /dev/null -X PUT localhost:4001/v2/keys/replicas/$HOSTNAME -d value=up
                curl -sS -m 5 localhost:4001/v2/keys/replicas
              done
        - name: store
          image: quorate:0.2.0
          command:
            - quorate
            - --discover=dns:app-peers.$(NAMESPACE).svc.cluster.local
            - --cluster-size=3
            # Adds the v2 API, and port 4001. v3 is on localhost:2379 either way.
            - --enable-v2
            - --listen-metrics-urls=http://0.0.0.0:2381
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          readinessProbe:
            httpGet: {path: /readyz, port: 2381}
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - {name: store, mountPath: /var/lib/quorate}
      volumes:
        - {name: store, emptyDir: {}}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: app}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: app
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: app}
---
# Whoever reaches the peer port can become a member. Add your application's ports to the first rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: app
spec:
  podSelector:
    matchLabels: {app: app}
  ingress:
    - ports: [{port: 2381}]
    - ports: [{port: 2380}]
      from:
        - podSelector:
            matchLabels: {app: app}
