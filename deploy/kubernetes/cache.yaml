# Three cache nodes in front of a bucket, at hr://headrace:7340/data. They need a secret:
#   kubectl create secret generic headrace --from-literal=HEADRACE_TOKEN=… \
#     --from-literal=AWS_ACCESS_KEY_ID=… --from-literal=AWS_SECRET_ACCESS_KEY=…
apiVersion: v1
kind: Service
metadata:
  name: headrace
spec:
  clusterIP: None # clients learn all nodes from any one, and read from each directly
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: headrace
  ports:
    - name: hr
      port: 7340
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: headrace
spec:
  serviceName: headrace
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: headrace
  template:
    metadata:
      labels:
        app.kubernetes.io/name: headrace
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
      containers:
        - name: daemon
          image: headrace # as deploy/Containerfile builds it
          args:
            - serve
            - data=s3://bucket/train
            - --listen=0.0.0.0:7340
            - --cache=/cache/data:450GiB
            - --memory=1GiB
            - --advertise=$(POD).headrace.$(NAMESPACE).svc:7340
            # Further replicas find the rest through these.
            - --peers=headrace-0.headrace.$(NAMESPACE).svc:7340,headrace-1.headrace.$(NAMESPACE).svc:7340
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: HEADRACE_CACHE_DIR
              value: /cache/indexes
          envFrom:
            - secretRef: {name: headrace}
          ports:
            - name: hr
              containerPort: 7340
          readinessProbe:
            httpGet: {path: /healthz, port: hr}
          resources:
            requests: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
  volumeClaimTemplates:
    - metadata:
        name: cache
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 500Gi}
