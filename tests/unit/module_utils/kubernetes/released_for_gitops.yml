---
RayCluster:
  2-raycluster-ray.yaml: |
    # Written by rayfleet for the cluster /ray. Change the cluster file, not this one.
    apiVersion: ray.io/v1
    kind: RayCluster
    metadata:
      name: ray
      labels:
        app.kubernetes.io/managed-by: rayfleet
        rayfleet/cluster: ray
    spec:
      rayVersion: 2.61.0
      authOptions:
        mode: token
      headGroupSpec:
        labels:
          rayfleet/pool: head
        rayStartParams: {}
        template:
          metadata:
            labels:
              rayfleet/cluster: ray
            annotations:
              rayfleet/template: 8a1c7f82c882e67d
          spec:
            containers:
            - name: ray-head
              image: rayproject/ray:2.61.0
              env:
              - name: RAY_USAGE_STATS_ENABLED
                value: '0'
              - name: RAY_USAGE_STATS_REPORT_URL
                value: disabled
              terminationMessagePolicy: FallbackToLogsOnError
              resources:
                requests:
                  cpu: '1'
                  memory: 4Gi
                limits:
                  cpu: '1'
                  memory: 4Gi
            affinity:
              nodeAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  nodeSelectorTerms:
                  - matchExpressions:
                    - key: kubernetes.azure.com/scalesetpriority
                      operator: NotIn
                      values:
                      - spot
                    - key: cloud.google.com/gke-spot
                      operator: NotIn
                      values:
                      - 'true'
                    - key: eks.amazonaws.com/capacityType
                      operator: NotIn
                      values:
                      - SPOT
                    - key: karpenter.sh/capacity-type
                      operator: NotIn
                      values:
                      - spot
      workerGroupSpecs:
      - groupName: a
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        labels:
          rayfleet/pool: a
        rayStartParams: {}
        template:
          metadata:
            labels:
              rayfleet/cluster: ray
            annotations:
              rayfleet/template: bc169c24adbd5716
          spec:
            containers:
            - name: ray-worker
              image: rayproject/ray:2.61.0
              env:
              - name: RAY_USAGE_STATS_ENABLED
                value: '0'
              - name: RAY_USAGE_STATS_REPORT_URL
                value: disabled
              terminationMessagePolicy: FallbackToLogsOnError
              resources:
                requests:
                  cpu: '1'
                  memory: 2Gi
                limits:
                  cpu: '1'
                  memory: 2Gi
RayJob:
  2-rayjob-ray.yaml: |
    # Written by rayfleet for the cluster /ray. Change the cluster file, not this one.
    apiVersion: ray.io/v1
    kind: RayJob
    metadata:
      name: ray
      labels:
        app.kubernetes.io/managed-by: rayfleet
        rayfleet/cluster: ray
    spec:
      entrypoint: 'true'
      submissionMode: HTTPMode
      shutdownAfterJobFinishes: true
      ttlSecondsAfterFinished: 30
      rayClusterSpec:
        rayVersion: 2.61.0
        authOptions:
          mode: token
        headGroupSpec:
          labels:
            rayfleet/pool: head
          rayStartParams: {}
          template:
            metadata:
              labels:
                rayfleet/cluster: ray
              annotations:
                rayfleet/template: 8a1c7f82c882e67d
            spec:
              containers:
              - name: ray-head
                image: rayproject/ray:2.61.0
                env:
                - name: RAY_USAGE_STATS_ENABLED
                  value: '0'
                - name: RAY_USAGE_STATS_REPORT_URL
                  value: disabled
                terminationMessagePolicy: FallbackToLogsOnError
                resources:
                  requests:
                    cpu: '1'
                    memory: 4Gi
                  limits:
                    cpu: '1'
                    memory: 4Gi
              affinity:
                nodeAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    nodeSelectorTerms:
                    - matchExpressions:
                      - key: kubernetes.azure.com/scalesetpriority
                        operator: NotIn
                        values:
                        - spot
                      - key: cloud.google.com/gke-spot
                        operator: NotIn
                        values:
                        - 'true'
                      - key: eks.amazonaws.com/capacityType
                        operator: NotIn
                        values:
                        - SPOT
                      - key: karpenter.sh/capacity-type
                        operator: NotIn
                        values:
                        - spot
        workerGroupSpecs:
        - groupName: a
          replicas: 1
          minReplicas: 1
          maxReplicas: 1
          labels:
            rayfleet/pool: a
          rayStartParams: {}
          template:
            metadata:
              labels:
                rayfleet/cluster: ray
              annotations:
                rayfleet/template: bc169c24adbd5716
            spec:
              containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0
                env:
                - name: RAY_USAGE_STATS_ENABLED
                  value: '0'
                - name: RAY_USAGE_STATS_REPORT_URL
                  value: disabled
                terminationMessagePolicy: FallbackToLogsOnError
                resources:
                  requests:
                    cpu: '1'
                    memory: 2Gi
                  limits:
                    cpu: '1'
                    memory: 2Gi
