# A Triton workload that is safe to scale; policy.yaml is its policy. Bring your own model repository.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: detector
spec:
  # No `replicas`: kubectl apply, Argo CD and Flux would each put that number back over Warmline's.
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: triton
      app.kubernetes.io/instance: detector
  template:
    metadata:
      labels: *labels
    spec:
      # Longer than the preStop pause (15 s) plus Triton's exit timeout (30 s).
      terminationGracePeriodSeconds: 60
      containers:
        - name: triton
          image: nvcr.io/nvidia/tritonserver:24.10-py3
          command: [tritonserver]
          args:
            - --model-repository=/models
            - --exit-timeout-secs=30
            # Percentiles. Without them Triton gives only means, and Warmline has to estimate the tail.
            - --metrics-config=summary_latencies=true
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # Without this a pod is Ready before its model has loaded: it takes requests that it cannot serve, and
          # its cold start reads as nearly nothing. The period adds to every cold start, so keep it short.
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          lifecycle:
            # Triton refuses connections as soon as it gets SIGTERM. Keep serving until the Service has dropped the pod.
            preStop:
              exec:
                command: [sleep, "15"]
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
        # The Python backend needs more shared memory than a container's 64 MiB.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 1Gi}
---
# A Service balances connections, not requests. Clients that keep one open (gRPC does) never reach a new replica:
# put a proxy that balances requests in front, or have the clients reconnect now and then.
apiVersion: v1
kind: Service
metadata:
  name: detector
spec:
  selector:
    app.kubernetes.io/name: triton
    app.kubernetes.io/instance: detector
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: grpc, port: 8001, targetPort: grpc}
