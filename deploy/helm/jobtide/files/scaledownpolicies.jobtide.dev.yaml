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
              runningJobs:
                description: 'Whether a Job''s pod is waited for or evicted. Default:
                  Wait.'
                type: string
                enum:
                - Wait
                - Evict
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
