apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: peers}
    spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {app: store}}
  - apiVersion: v1
    kind: Service
    metadata: {name: store}
    spec: {selector: {app: store}, ports: [{port: 80, targetPort: client}]}
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: store}
    spec:
      serviceName: peers
      selector: {matchLabels: {app: store}}
      volumeClaimTemplates:
        - metadata: {name: data}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      template:
        metadata: {labels: {app: store}}
        spec:
          containers:
            - name: store
              image: quorate:test
              command: [etcd, "--listen-client-urls=http://$(IP):2379", "--advertise-client-urls=http://$(IP):2379"]
              env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
              ports: [{name: client, containerPort: 2379}]
              readinessProbe: {httpGet: {path: /readyz, port: client}}
              securityContext: {readOnlyRootFilesystem: true}
              volumeMounts: [{name: data, mountPath: /var/lib/quorate}]
  - apiVersion: v1
    kind: Secret
    metadata: {name: note}
    stringData: {note: old}
  - apiVersion: v1
    kind: Pod
    metadata: {name: app}
    spec:
      restartPolicy: Never
      volumes: [{name: scratch, emptyDir: {}}, {name: note, secret: {secretName: note}}]
      initContainers:
        - name: first
          image: curlimages/curl:test
          command: [sh, -c, echo first >/scratch/order]
          volumeMounts: [{name: scratch, mountPath: /scratch}]
      containers:
        - name: app
          image: curlimages/curl:test
          envFrom: [{configMapRef: {name: late}}]
          volumeMounts: [{name: scratch, mountPath: /scratch}, {name: note, mountPath: /etc/note}]
          command:
            - sh
            - -ec
            - |
              cd /var/run/secrets/kubernetes.io/serviceaccount
              curl -fsS --cacert ca.crt -H "Authorization: Bearer `cat token`" https://$KUBERNETES_SERVICE_HOST/api
              until curl -fsS store/v3/kv/put -d '{"key": "a2V5", "value": "dmFsdWU="}'; do sleep 0.2; done
              while grep -q old /etc/note/note; do echo waiting; sleep 0.2; done
              echo $(WORD) '$$(WORD)' `uname -n` `id -u` `cat /scratch/order /etc/note/note` >/dev/termination-log
  - apiVersion: v1
    kind: Pod
    metadata: {name: unknown}
    spec: {containers: [{name: main, image: "other:1"}]}
  - apiVersion: v1
    kind: Pod
    metadata: {name: overdue}
    spec:
      activeDeadlineSeconds: 1
      containers: [{name: main, image: "curlimages/curl:test", command: [sleep, infinity]}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: refused}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: quorate:test
          securityContext: {readOnlyRootFilesystem: true}
          terminationMessagePolicy: FallbackToLogsOnError
