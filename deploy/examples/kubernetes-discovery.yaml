# Replicas that find each other through the Kubernetes API, and record there that they have founded a cluster.
# They have no volumes: if all are lost, they wait for a backup instead of starting empty. See docs/guides/replicas.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: store}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: store}
rules:
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [store-founding], verbs: [get]}
  # The right to create cannot be limited to a name.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: store}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: store}
subjects: [{kind: ServiceAccount, name: store}]
---
apiVersion: v1
kind: Service
metadata: {name: store}
spec:
  selector: {app: store}
  ports: [{name: client, port: 2379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  replicas: 3
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      serviceAccountName: store
      securityContext: {fsGroup: 65532}
      containers:
        - name: quorate
          image: quorate:0.2.0
          command:
            - quorate
            - --discover=kubernetes:store
            - --cluster-size=3
            - --data-dir=/var/lib/quorate/data
            - --listen-client-urls=http://0.0.0.0:2379
          readinessProbe: {httpGet: {path: /readyz, port: 2379}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /var/lib/quorate}]
      volumes: [{name: data, emptyDir: {}}]
