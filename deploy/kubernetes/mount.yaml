# A job whose unchanged program reads the cluster of cache.yaml under /mnt/headrace/data. The mount
# is a sidecar (Kubernetes 1.29), which must be privileged to show it to the other container.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      volumes:
        - name: mount
          emptyDir: {}
      initContainers:
        - name: mount
          image: headrace # as deploy/Containerfile builds it
          restartPolicy: Always
          args: [mount, "hr://headrace:7340/", /mnt/headrace, --allow-other]
          env:
            - name: HEADRACE_TOKEN
              valueFrom: {secretKeyRef: {name: headrace, key: HEADRACE_TOKEN}}
          securityContext:
            privileged: true
            runAsUser: 0
          startupProbe:
            exec:
              command: [test, -d, /mnt/headrace/data]
            periodSeconds: 1
            failureThreshold: 60
          volumeMounts:
            - {name: mount, mountPath: /mnt/headrace, mountPropagation: Bidirectional}
      containers:
        - name: train
          image: your-training-image
          command: [python, train.py, /mnt/headrace/data]
          volumeMounts:
            - {name: mount, mountPath: /mnt/headrace, mountPropagation: HostToContainer}
