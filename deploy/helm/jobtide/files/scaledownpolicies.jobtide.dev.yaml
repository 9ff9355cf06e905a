# Written by scripts/write-manifests. Don't edit.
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
