# A model in four tensor shards. The policy does not mention GPUs: Warmline reads them from the pod template.
apiVersion: autoscaling.warmline.dev/v1alpha1
kind: InferenceAutoscaler
metadata: {name: sharded}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sharded}
  server: {type: vllm, model: chat}
  slo: {timeToFirstToken: 2500ms, percentile: 99}
  minWarmReplicas: 1
  # Replicas, so 24 GPUs.
  maxReplicas: 6
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sharded}
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: vllm
      app.kubernetes.io/instance: sharded
  template:
    metadata:
      labels: *labels
    spec:
      terminationGracePeriodSeconds: 150
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.11.0
          command: [vllm, serve, /models/chat, --served-model-name=chat, --tensor-parallel-size=4]
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
          lifecycle:
            # vLLM aborts running generations as it stops, so the pause must outlast them.
            preStop:
              exec:
                command: [sleep, "120"]
          resources:
            limits: {nvidia.com/gpu: 4}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models}
        - name: shm
          emptyDir: {medium: Memory}
