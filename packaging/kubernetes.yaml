# vrproxy beside a cluster made by vitess-operator. The steps are in docs/kubernetes.md.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: vrproxy
data:
  vrproxy.toml: |
    listen = "127.0.0.1:15307"      # for kubectl port-forward; a Service needs [tls]
    metrics = ":15308"
    journal = "/var/lib/vrproxy/vrproxy.db"

    [vitess]
    vtctld = "VTCTLD_SERVICE:15999"
    # Name every keyspace with an externalDatastore, or the account is created on that MySQL too.
    exclude_keyspaces = []

    [mysql]
    user = "vrproxy"
    password_file = "mysql.password"
    create_account = true
    account_host = "%"              # better, the pods' range, as "10.244.0.0/16"

    [[users]]
    name = "dba"
    password_file = "dba.password"
    role = "operator"
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: vrproxy
spec:
  replicas: 1  # more than one need a MySQL journal
  serviceName: vrproxy
  selector:
    matchLabels: {app.kubernetes.io/name: vrproxy}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vrproxy}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: vrproxy
          image: VRPROXY_IMAGE
          workingDir: /var/lib/vrproxy
          ports:
            - {name: metrics, containerPort: 15308}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1536Mi}  # limits.memory_bytes and half as much again
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: configuration, mountPath: /etc/vrproxy, readOnly: true}
            - {name: journal, mountPath: /var/lib/vrproxy}
      volumes:
        - name: configuration
          projected:
            sources:
              - configMap: {name: vrproxy}
              - secret: {name: vrproxy}
  volumeClaimTemplates:
    - metadata:
        name: journal
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
