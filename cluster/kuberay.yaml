# One study on a cluster that lives as long as it does. Needs KubeRay 1.7.
# Replace each CHANGE_ME; see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mce-sweep-w
spec:
  entrypoint: python /opt/mce/studies/sweep_w.py --preset paper
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  backoffLimit: 2  # a study that starts again goes on from its store
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      serviceType: ClusterIP  # the job server is not exposed outside Kubernetes
      enableIngress: false
      rayStartParams: {num-cpus: "0"}  # the head runs the search, and no training
      template:
        spec:
          containers:
            - name: head
              image: &image CHANGE_ME/mce:0.1.0  # built from cluster/Dockerfile
              env:
                - {name: MCE_OUT_ROOT, value: /shared}
                - {name: RAY_JOB_STOP_WAIT_TIME_S, value: "30"}  # for a stopped job to end cleanly
                # Downloads and pretrained models outlive the pods, and are fetched once.
                - &downloads {name: XDG_CACHE_HOME, value: /shared/cache}
                - name: WANDB_API_KEY
                  valueFrom:
                    secretKeyRef: {name: wandb, key: WANDB_API_KEY, optional: true}
              resources:
                requests: {cpu: "2", memory: 12Gi, ephemeral-storage: 20Gi}
                limits: {memory: 12Gi}
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
          volumes: &volumes
            - name: shared
              persistentVolumeClaim: {claimName: CHANGE_ME}  # ReadWriteMany; 500Gi for ImageNet
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            # For spot nodes, name your provider's label, such as one of these:
            # nodeSelector: {cloud.google.com/gke-spot: "true"}
            # nodeSelector: {eks.amazonaws.com/capacityType: SPOT}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
              - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                env: [*downloads]
                resources:
                  # Most of the disk is for the cache of what is read from a bucket.
                  requests: {ephemeral-storage: 60Gi}
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                volumeMounts: *mounts
            volumes: *volumes
