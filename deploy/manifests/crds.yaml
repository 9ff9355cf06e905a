# Written by scripts/write-manifests. Don't edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scaledjobs.jobtide.dev
spec:
  group: jobtide.dev
  scope: Namespaced
  names:
    kind: ScaledJob
    listKind: ScaledJobList
    plural: scaledjobs
    singular: scaledjob
    shortNames:
    - jsj
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Waiting
      type: integer
      jsonPath: .status.waiting
    - name: Pending
      type: integer
      jsonPath: .status.pending
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: Max
      type: integer
      jsonPath: .spec.maxReplicaCount
      priority: 1
    - name: Counting
      type: string
      jsonPath: .status.counting
      priority: 1
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A ScaledJob turns the messages of its queues into Jobs.
        type: object
        required:
        - spec
        properties:
          spec:
            description: What is wanted.
            type: object
            required:
            - jobTargetRef
            - triggers
            properties:
              jobTargetRef:
                description: The spec of each Job (a batch/v1 JobSpec).
                type: object
                x-kubernetes-preserve-unknown-fields: true
              triggers:
                description: The queues.
                type: array
                minItems: 1
                maxItems: 32
                items:
                  type: object
                  required:
                  - type
                  - metadata
                  properties:
                    type:
                      description: The kind of queue. Such as aws-sqs-queue, azure-queue,
                        cron, event, external, external-push, kafka, metrics-api,
                        nats-jetstream, postgresql, prometheus, rabbitmq, redis, redis-cluster,
                        redis-cluster-streams, redis-sentinel, redis-sentinel-streams,
                        redis-streams.
                      type: string
                      minLength: 1
                    name:
                      description: A name for the trigger, unique in the ScaledJob.
                      type: string
                    metadata:
                      description: The keys of this trigger type.
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                    secretTargetRef:
                      description: Parameters read from Secrets.
                      type: array
                      items:
                        type: object
                        required:
                        - parameter
                        - name
                        - key
                        properties:
                          parameter:
                            description: The trigger parameter to set, such as host.
                            type: string
                          name:
                            description: The object's name, in the ScaledJob's namespace.
                            type: string
                          key:
                            description: The entry that holds the value.
                            type: string
                    configMapTargetRef:
                      description: Parameters read from ConfigMaps.
                      type: array
                      items:
                        type: object
                        required:
                        - parameter
                        - name
                        - key
                        properties:
                          parameter:
                            description: The trigger parameter to set, such as host.
                            type: string
                          name:
                            description: The object's name, in the ScaledJob's namespace.
                            type: string
                          key:
                            description: The entry that holds the value.
                            type: string
                    authenticationRef:
                      description: One of KEDA's authentication objects, for parameters
                        that aren't given inline.
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The object's name.
                          type: string
                        kind:
                          description: 'The cluster-wide kind needs jobtide run --cluster-secrets.
                            Default: TriggerAuthentication.'
                          type: string
                          enum:
                          - TriggerAuthentication
                          - ClusterTriggerAuthentication
                    podIdentity:
                      description: Log in to a cloud as the Job's ServiceAccount.
                      type: object
                      required:
                      - provider
                      properties:
                        provider:
                          description: The cloud.
                          type: string
                          enum:
                          - none
                          - aws
                          - aws-eks
                          - azure-workload
                        identityOwner:
                          description: 'workload is the Job''s ServiceAccount. keda
                            is the controller''s, and needs jobtide run --controller-identity.
                            Default: workload.'
                          type: string
                          enum:
                          - workload
                          - keda
                        roleArn:
                          description: 'AWS: another role than the ServiceAccount''s.'
                          type: string
                          maxLength: 2048
                        externalID:
                          description: 'AWS: for roleArn.'
                          type: string
                          maxLength: 1224
                        identityId:
                          description: 'Azure: another client id than the ServiceAccount''s.'
                          type: string
                          maxLength: 255
                        identityTenantId:
                          description: 'Azure: another tenant, likewise.'
                          type: string
                          maxLength: 255
                        identityAuthorityHost:
                          description: 'Ignored: the trigger''s cloud decides.'
                          type: string
              minReplicaCount:
                description: 'The fewest unfinished Jobs. Default: 0.'
                type: integer
                minimum: 0
                maximum: 2147483647
              minReplicaMode:
                description: 'floor: at least minReplicaCount Jobs. buffer: that many
                  on top of the work. Default: floor.'
                type: string
                enum:
                - floor
                - buffer
              maxReplicaCount:
                description: 'The most unfinished Jobs. Default: 100.'
                type: integer
                minimum: 1
                maximum: 2147483647
              parallelismMode:
                description: 'fixed: the template as written. fit: each pod takes
                  the trigger''s value in messages, and a Job''s parallelism and completions
                  are cut to the work that waits. Default: fixed.'
                type: string
                enum:
                - fixed
                - fit
              workDeadline:
                description: How long a Job may work from its claim, which claimedWhen
                  or a job.claimed event names.
                type: string
                pattern: "^(0|(([0-9]{1,12}(?:\\.[0-9]{0,12})?|\\.[0-9]{1,12})(ns|us|\xB5\
                  s|ms|s|m|h)){1,8})$"
              claimTimeout:
                description: 'How long a running Job may leave messages waiting before
                  another is made for them. Default: 5m.'
                type: string
                pattern: "^(0|(([0-9]{1,12}(?:\\.[0-9]{0,12})?|\\.[0-9]{1,12})(ns|us|\xB5\
                  s|ms|s|m|h)){1,8})$"
              claimedWhen:
                description: A pod condition, such as Ready, that turns true once
                  the worker has its work.
                type: string
              targetWait:
                description: Keep as many Jobs warm as it takes for 95% of messages
                  to be taken within this.
                type: string
                pattern: "^(0|(([0-9]{1,12}(?:\\.[0-9]{0,12})?|\\.[0-9]{1,12})(ns|us|\xB5\
                  s|ms|s|m|h)){1,8})$"
              dispatch:
                description: 'jobtide takes the messages itself: one Job each, with
                  the payload at /jobtide/payload.'
                type: object
                properties:
                  deadLetter:
                    description: The queue or topic, on the same broker, for the payloads
                      of Jobs that don't succeed. By default the trigger's own name
                      and .dead-letter, or -dead-letter where a name can have no dot.
                    type: string
                    maxLength: 255
                  retry:
                    description: New Jobs for a message whose Job has failed.
                    type: object
                    properties:
                      attempts:
                        description: 'Jobs for one message in all. Default: 1.'
                        type: integer
                        minimum: 1
                        maximum: 1000
                      delay:
                        description: 'The wait before the second. Default: 10s.'
                        type: string
                        pattern: "^(0|(([0-9]{1,12}(?:\\.[0-9]{0,12})?|\\.[0-9]{1,12})(ns|us|\xB5\
                          s|ms|s|m|h)){1,8})$"
                      maxDelay:
                        description: 'The wait doubles up to this. Default: 10m.'
                        type: string
                        pattern: "^(0|(([0-9]{1,12}(?:\\.[0-9]{0,12})?|\\.[0-9]{1,12})(ns|us|\xB5\
                          s|ms|s|m|h)){1,8})$"
                  orderBy:
                    description: key, or header:NAME. Messages with one value run
                      one at a time, in order.
                    type: string
                    maxLength: 262
                  headers:
                    description: Headers to copy to each Job.
                    type: array
                    maxItems: 32
                    items:
                      type: object
                      required:
                      - name
                      properties:
                        name:
                          description: The header.
                          type: string
                          minLength: 1
                          maxLength: 255
                        env:
                          description: The environment variable that gets its value,
                            in every container.
                          type: string
                        label:
                          description: The label that gets its value, on the Job and
                            its pod.
                          type: string
              successfulJobsHistoryLimit:
                description: 'Completed Jobs kept. Default: 100.'
                type: integer
                minimum: 0
                maximum: 2147483647
              failedJobsHistoryLimit:
                description: 'Failed Jobs kept. Default: 100.'
                type: integer
                minimum: 0
                maximum: 2147483647
              envSourceContainerName:
                description: The container whose environment serves FromEnv keys;
                  by default the first.
                type: string
              pollingInterval:
                description: 'Seconds between polls of KEDA''s formulas, and between
                  cron''s repeats. Default: 30.'
                type: integer
                minimum: 1
                maximum: 2147483647
              rollout:
                description: What an edit does to existing Jobs.
                type: object
                properties:
                  strategy:
                    description: 'When the template changes: gradual lets working
                      Jobs finish; immediate (which KEDA also calls default) deletes
                      them. Default: gradual.'
                    type: string
                    enum:
                    - gradual
                    - immediate
                    - default
                  propagationPolicy:
                    description: 'How an immediate rollout deletes a Job. Default:
                      background.'
                    type: string
                    enum:
                    - background
                    - foreground
              rolloutStrategy:
                description: The old form of rollout.strategy, which it overrides.
                type: string
                enum:
                - gradual
                - immediate
                - default
              scalingStrategy:
                description: How many Jobs the waiting messages get.
                type: object
                properties:
                  strategy:
                    description: 'exact, or one of KEDA''s four formulas. Default:
                      exact.'
                    type: string
                    enum:
                    - exact
                    - default
                    - custom
                    - accurate
                    - eager
                  multipleScalersCalculation:
                    description: 'How the demands of several triggers combine. Default:
                      max.'
                    type: string
                    enum:
                    - max
                    - min
                    - avg
                    - sum
                  customScalingQueueLengthDeduction:
                    description: 'For custom: Jobs to take off the demand. Default:
                      0.'
                    type: integer
                    minimum: -2147483647
                    maximum: 2147483647
                  customScalingRunningJobPercentage:
                    description: 'For custom: the fraction of unfinished Jobs to take
                      off the demand.'
                    x-kubernetes-preserve-unknown-fields: true
                  pendingPodConditions:
                    description: 'For accurate and eager: a Job is pending until a
                      pod has all these conditions.'
                    type: array
                    items:
                      type: string
          status:
            description: What jobtide last saw.
            type: object
            properties:
              observedGeneration:
                type: integer
              waiting:
                description: Messages that wait; absent while that is unknown.
                type: integer
              pending:
                description: 'Unfinished Jobs whose pod has not started. Default:
                  0.'
                type: integer
              running:
                description: 'The other unfinished Jobs. Default: 0.'
                type: integer
              unclaimed:
                description: 'Unfinished Jobs that have not taken their work. Default:
                  0.'
                type: integer
              counting:
                description: Exact where every arrival or every claim is heard, Estimated
                  by probing.
                type: string
                enum:
                - Exact
                - Estimated
              failingJob:
                description: A Job to look at, while Jobs are why Ready is false.
                type: string
              warm:
                description: The pool that targetWait keeps.
                type: object
                properties:
                  size:
                    description: 'Jobs that are kept without work: the next three,
                      summed. Default: 0.'
                    type: integer
                    minimum: 0
                    maximum: 9007199254740992
                  expected:
                    description: 'Messages that the recent rate brings while a Job
                      starts. Default: 0.'
                    type: number
                  margin:
                    description: 'For the times when more come. Default: 0.'
                    type: number
                  leaving:
                    description: 'For workers that will give up before a message comes.
                      Default: 0.'
                    type: integer
                  perSecond:
                    description: 'The recent rate. Default: 0.'
                    type: number
                  startSeconds:
                    description: 'From a Job''s creation until it can take work. Default:
                      0.'
                    type: number
                    minimum: 0
                    maximum: 1000000000.0
                  waitSeconds:
                    description: The median wait of recent messages.
                    type: number
                  waitSecondsP95:
                    description: The same, for 95% of them.
                    type: number
                  idleSeconds:
                    description: 'Pod time without work, since this jobtide started.
                      Default: 0.'
                    type: integer
                  reason:
                    description: Why the target isn't met, or can't be seen to be.
                    type: string
                  message:
                    type: string
              dispatch:
                description: What has become of the messages.
                type: object
                properties:
                  succeeded:
                    description: 'Messages whose Job has succeeded, in all. Default:
                      0.'
                    type: integer
                  retried:
                    description: 'Jobs that were made for a message after its first.
                      Default: 0.'
                    type: integer
                  deadLettered:
                    description: 'Messages that went to the dead letters. Default:
                      0.'
                    type: integer
                  duplicates:
                    description: 'Messages that came again, and got no second Job.
                      Default: 0.'
                    type: integer
                  awaitingRetry:
                    description: 'Messages that wait for their next Job. Default:
                      0.'
                    type: integer
                  awaitingOrder:
                    description: 'Messages that wait for an earlier one of their key.
                      Default: 0.'
                    type: integer
                  startSeconds:
                    description: 'From publish to start: the recent median.'
                    type: number
                  startSecondsP95:
                    description: The same, for 95% of messages.
                    type: number
                  finishSeconds:
                    description: 'From publish to success: the recent median.'
                    type: number
                  finishSecondsP95:
                    description: The same, for 95% of messages.
                    type: number
                  stoppedTemplate:
                    description: Set while failures have stopped dispatch.
                    type: string
              conditions:
                description: Ready, Active and Paused.
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
              ledger:
                description: What a restart resumes from.
                type: object
                properties:
                  sequence:
                    description: 'The highest Job number whose create has ended. Default:
                      0.'
                    type: integer
                    minimum: 0
                    maximum: 9007199254740992
                  unclaimed:
                    description: Numbers of the Jobs that have no work yet, such as
                      3-5,9.
                    type: string
                  bootSeconds:
                    description: From a pod's start to its first take.
                    type: number
                    minimum: 0
                  template:
                    description: The hash of the template that bootSeconds belongs
                      to.
                    type: string
              podless:
                description: 'Pending Jobs that have no pod. Default: 0.'
                type: integer
              unscheduled:
                description: 'Pending Jobs whose pod has no node. Default: 0.'
                type: integer
              starting:
                description: 'Pending Jobs whose pod is on a node. Default: 0.'
                type: integer
              ending:
                description: 'Of those under running, the Jobs that are about to finish
                  or go. Default: 0.'
                type: integer
              failing:
                description: 'Of those under pending, the Jobs that crash or can''t
                  start. Default: 0.'
                type: integer
              complete:
                description: 'Completed Jobs that still exist. Default: 0.'
                type: integer
              failed:
                description: 'Failed Jobs that still exist. Default: 0.'
                type: integer
              activity:
                description: Creating, or a code for why no Job is being created.
                type: string
              explanation:
                description: The activity as a sentence.
                type: string
              triggers:
                description: The latest reading of each trigger.
                type: array
                items:
                  type: object
                  properties:
                    type:
                      description: The trigger's type.
                      type: string
                    queue:
                      description: Its queue, topic or window.
                      type: string
                    ready:
                      description: Messages that wait; absent while that is unknown.
                      type: integer
                    unacked:
                      description: Messages that consumers hold, where the broker
                        says.
                      type: integer
                    consumers:
                      description: Subscribed consumers, if there are any.
                      type: integer
                    laggingPartitions:
                      description: Partitions that hold work.
                      type: integer
                    jobsWanted:
                      description: What a trigger asks for that counts no messages.
                      type: integer
                    reason:
                      description: Why it can't be read, or works worse than was asked
                        for.
                      type: string
                    message:
                      description: The same as a sentence.
                      type: string
              decisions:
                description: The last decision of each type, newest first.
                type: array
                items:
                  type: object
                  properties:
                    id:
                      description: As on the decision topics and in the log.
                      type: string
                    type:
                      description: Such as jobs.create.
                      type: string
                    time:
                      description: When it was made.
                      type: string
                    reason:
                      description: Why, as a code.
                      type: string
                    message:
                      description: Why, as a sentence.
                      type: string
                    jobs:
                      description: 'How many Jobs it names. Default: 0.'
                      type: integer
                    inputs:
                      description: The numbers behind it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scaledownpolicies.jobtide.dev
spec:
  group: jobtide.dev
  scope: Cluster
  names:
    kind: ScaleDownPolicy
    listKind: ScaleDownPolicyList
    plural: scaledownpolicies
    singular: scaledownpolicy
    shortNames:
    - sdp
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Unneeded
      type: integer
      jsonPath: .status.unneeded
    - name: Waiting
      type: integer
      jsonPath: .status.waiting
    - name: Draining
      type: integer
      jsonPath: .status.draining
    - name: Released
      type: integer
      jsonPath: .status.released
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A ScaleDownPolicy lets jobtide drain the nodes that it selects,
          and give them back.
        type: object
        required:
        - spec
        properties:
          spec:
            description: What is wanted.
            type: object
            properties:
              nodeSelector:
                description: The nodes that may be given back; by default all.
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          items:
                            type: string
              minNodes:
                description: 'This many of the selected nodes stay. Default: 0.'
                type: integer
                minimum: 0
                maximum: 2147483647
              utilizationThreshold:
                description: 'A node whose requests are above this share stays. 0:
                  only empty ones go. Default: 0.5.'
                type: number
                minimum: 0
                maximum: 1
              unneededTime:
                description: 'How long a node must be unneeded before it is cordoned.
                  Default: 10m.'
                type: string
                pattern: "^(0|(([0-9]{1,12}(?:\\.[0-9]{0,12})?|\\.[0-9]{1,12})(ns|us|\xB5\
                  s|ms|s|m|h)){1,8})$"
              delayAfterAdd:
                description: 'No drain starts this soon after a selected node was
                  added. Default: 10m.'
                type: string
                pattern: "^(0|(([0-9]{1,12}(?:\\.[0-9]{0,12})?|\\.[0-9]{1,12})(ns|us|\xB5\
                  s|ms|s|m|h)){1,8})$"
              settleTime:
                description: 'From the cordon to the second check, for bindings in
                  flight. Default: 5s.'
                type: string
                pattern: "^(0|(([0-9]{1,12}(?:\\.[0-9]{0,12})?|\\.[0-9]{1,12})(ns|us|\xB5\
                  s|ms|s|m|h)){1,8})$"
              maxParallelism:
                description: 'Nodes being removed at once. Default: 10.'
                type: integer
                minimum: 1
                maximum: 2147483647
              maxDrainParallelism:
                description: 'Of those, nodes that have pods. Default: 1.'
                type: integer
                minimum: 1
                maximum: 2147483647
              removal:
                description: 'What happens to a node once it is empty. Default: HandOff.'
                type: string
                enum:
                - HandOff
                - DeleteNode
                - ClusterAPI
                - Webhook
              webhook:
                description: Who is asked to end the machine, for that removal.
                type: object
                required:
                - url
                - secretRef
                properties:
                  url:
                    description: With no login in it.
                    type: string
                    pattern: ^https?://[^/?#@\s]+([/?][^#\s]*)?$
                  secretRef:
                    description: The key that each request is signed with.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: The Secret's name.
                        type: string
                        minLength: 1
                      namespace:
                        description: Its namespace; by default jobtide's own.
                        type: string
                      key:
                        description: 'The entry that holds the signing key. Default:
                          key.'
                        type: string
                        minLength: 1
              collectTimeout:
                description: 'After this, a released node that nobody has begun to
                  remove reopens when pods need it. Default: 10m.'
                type: string
                pattern: "^(0|(([0-9]{1,12}(?:\\.[0-9]{0,12})?|\\.[0-9]{1,12})(ns|us|\xB5\
                  s|ms|s|m|h)){1,8})$"
              runningJobs:
                description: 'Whether a Job''s pod is waited for or evicted. Default:
                  Wait.'
                type: string
                enum:
                - Wait
                - Evict
              expendablePriority:
                description: 'Pods of a lower priority neither hold a node nor need
                  a place. Default: -10.'
                type: integer
                minimum: -2147483648
                maximum: 2147483647
              schedulerNames:
                description: Other schedulers that have the default one's filters.
                type: array
                maxItems: 100
                items:
                  type: string
              replacingControllers:
                description: Custom controllers that replace an evicted pod, such
                  as CloneSet.apps.kruise.io.
                type: array
                maxItems: 100
                items:
                  type: string
                  pattern: ^[A-Z][A-Za-z0-9]*\.[a-z0-9.-]+$
              predicates:
                description: Another order for the simulator's checks. It changes
                  speed only.
                type: array
                maxItems: 100
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: A scheduler plugin, or the predicate that it replaced.
                      type: string
                      enum:
                      - NodeUnschedulable
                      - CheckNodeConditionPredicate
                      - CheckNodeCondition
                      - CheckNodeUnschedulable
                      - NodeName
                      - PodFitsHost
                      - HostName
                      - NodePorts
                      - PodFitsHostPorts
                      - NodeAffinity
                      - PodMatchNodeSelector
                      - MatchNodeSelector
                      - NodeResourcesFit
                      - PodFitsResources
                      - VolumeRestrictions
                      - NoDiskConflict
                      - TaintToleration
                      - PodToleratesNodeTaints
                      - PodToleratesNodeNoExecuteTaints
                      - CheckNodeMemoryPressurePredicate
                      - CheckNodeMemoryPressure
                      - CheckNodeDiskPressurePredicate
                      - CheckNodeDiskPressure
                      - CheckNodePIDPressure
                      - NodeVolumeLimits
                      - MaxPDVolumeCountPredicate
                      - MaxCSIVolumeCountPred
                      - MaxEBSVolumeCount
                      - MaxGCEPDVolumeCount
                      - MaxAzureDiskVolumeCount
                      - MaxCinderVolumeCount
                      - EBSLimits
                      - GCEPDLimits
                      - AzureDiskLimits
                      - VolumeBinding
                      - VolumeNodePredicate
                      - CheckVolumeBinding
                      - VolumeZone
                      - VolumeZonePredicate
                      - NoVolumeZoneConflict
                      - InterPodAffinity
                      - InterPodAffinityMatches
                      - MatchInterPodAffinity
                      - PodTopologySpread
                      - EvenPodsSpread
                      - GeneralPredicates
                      - CheckNodeLabelPresence
                      - CheckServiceAffinity
                      - checkServiceAffinity
                    order:
                      description: 'Lower runs first; 0 runs last. Default: 0.'
                      type: integer
                      minimum: 0
                      maximum: 2147483647
          status:
            description: What jobtide last saw.
            type: object
            properties:
              observedGeneration:
                type: integer
              nodes:
                description: 'Nodes that the policy selects. Default: 0.'
                type: integer
              unneeded:
                description: 'Nodes that could go, and are still open. Default: 0.'
                type: integer
              waiting:
                description: 'Cordoned nodes whose Jobs have yet to end. Default:
                  0.'
                type: integer
              draining:
                description: 'Nodes that are being removed. Default: 0.'
                type: integer
              released:
                description: 'Empty nodes that whatever owns the machine has yet to
                  collect. Default: 0.'
                type: integer
              conditions:
                description: Ready and Uncollected.
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
              toGiveBack:
                description: The nodes that are unneeded, waiting or draining.
                type: object
                properties:
                  nodes:
                    description: 'How many nodes. Default: 0.'
                    type: integer
                  cpu:
                    description: 'Their allocatable cores. Default: 0.'
                    type: number
                    minimum: 0
                    maximum: 9223372036854775808
                  memoryBytes:
                    description: 'Their allocatable memory. Default: 0.'
                    type: integer
                  gpus:
                    description: 'Their GPUs. Default: 0.'
                    type: integer
              givenBack:
                description: All that the policy has released or removed.
                type: object
                properties:
                  nodes:
                    description: 'How many nodes. Default: 0.'
                    type: integer
                  cpu:
                    description: 'Their allocatable cores. Default: 0.'
                    type: number
                    minimum: 0
                    maximum: 9223372036854775808
                  memoryBytes:
                    description: 'Their allocatable memory. Default: 0.'
                    type: integer
                  gpus:
                    description: 'Their GPUs. Default: 0.'
                    type: integer
              timetable:
                description: The first 200 nodes that are being drained or could be.
                type: array
                items:
                  type: object
                  properties:
                    node:
                      description: Its name.
                      type: string
                    reason:
                      description: What it waits for, as a code.
                      type: string
                    message:
                      description: The same as a sentence.
                      type: string
