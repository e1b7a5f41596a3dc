# A vLLM workload that is safe to scale; policy-vllm.yaml is its policy. Bring your own model. It has not run on a GPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  # No `replicas`: kubectl apply, Argo CD and Flux would each put that number back over Warmline's.
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: vllm
      app.kubernetes.io/instance: chat
  template:
    metadata:
      labels: *labels
    spec:
      # Longer than the preStop pause (15 s) plus the shutdown timeout (120 s).
      terminationGracePeriodSeconds: 150
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.18.0
          # Not through a shell, which would keep SIGTERM from it.
          command: [vllm, serve, /models/chat]
          args:
            - --served-model-name=chat
            - --tensor-parallel-size=2
            # Longer than your longest generation. By default SIGTERM aborts them all. Before vLLM 0.18, which has no
            # such flag, add this time to the preStop pause.
            - --shutdown-timeout=120
          ports:
            # The metrics are on this port too.
            - {name: http, containerPort: 8000}
          # The period adds to every cold start, so keep it short.
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          lifecycle:
            # vLLM refuses new requests as soon as it gets SIGTERM. Keep serving until the Service has dropped the pod.
            preStop:
              exec:
                command: [sleep, "15"]
          resources:
            requests: {cpu: "8", memory: 48Gi}
            limits: {memory: 48Gi, nvidia.com/gpu: 2}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
        # The shards talk through shared memory, and need more than a container's 64 MiB.
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 4Gi}
---
# A Service balances connections, not requests. Put a proxy that balances requests in front, or clients that keep a
# connection open will never reach a new replica.
apiVersion: v1
kind: Service
metadata:
  name: chat
spec:
  selector:
    app.kubernetes.io/name: vllm
    app.kubernetes.io/instance: chat
  ports:
    - {name: http, port: 8000, targetPort: http}
