version: 1.1
kind: component
name: Speech_Tuning
inputs:
  - {name: epochs, type: int, isOptional: true, value: 30}
termination:
  timeout: 7200
  culling:
    timeout: 420
run:
  kind: raycluster
  rayVersion: 2.58.0
  entrypoint: python tune.py --epochs {{ epochs }}
  metadata: {ticket: 1207}
  runtimeEnv:
    pip: [soundfile==0.13.1]
    env_vars: {SEED: 7}
    config: {setup_timeout_seconds: 900}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    upscalingMode: Conservative
    resources:
      limits: {cpu: 1}
  head:
    rayStartParams: {num-cpus: 0}
    container:
      image: rayproject/ray:2.58.0
      ports:
        - {name: tensorboard, containerPort: 6006}
  workers:
    trainers:
      replicas: 0
      minReplicas: 0
      maxReplicas: 6
      environment:
        labels: {tier: 2}
        nodeSelector: {accelerator: a100}
        tolerations:
          - {key: dedicated, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
        imagePullSecrets: [registry]
        securityContext: {runAsUser: 1000, runAsNonRoot: true}
      volumes:
        - name: corpus
          persistentVolumeClaim: {claimName: corpus, readOnly: true}
      init:
        - container: {image: "busybox:1.37", command: [sleep, 1]}
      sidecars:
        - {name: shipper, image: "fluent/fluent-bit:4"}
      container:
        image: rayproject/ray:2.58.0-gpu
        env:
          - {name: OMP_NUM_THREADS, value: 4}
        volumeMounts:
          - {name: corpus, mountPath: /corpus}
        resources:
          limits: {cpu: 6, memory: 40Gi, nvidia.com/gpu: 2}
    loaders:
      replicas: 3
