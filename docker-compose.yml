# jobtide beside RabbitMQ, Kafka and a one-node Kubernetes, with a workload. See docs/getting-started.md.
# For a trial only: the passwords are public, k3s is privileged and jobtide is its administrator.
name: jobtide

x-k3s-image: &k3s-image rancher/k3s:v1.34.3-k3s1
x-patience: &patience {interval: 5s, timeout: 20s, retries: 60}

services:
  rabbitmq:
    image: rabbitmq:4.2-management
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: jobtide
      RABBITMQ_DEFAULT_PASS: jobtide
    ports:
      - 127.0.0.1:5672:5672
      - 127.0.0.1:15672:15672
    healthcheck:
      <<: *patience
      # Run as root before the server is up, rabbitmq-diagnostics would leave a cookie that the server can't read.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]

  kafka:
    image: apache/kafka:4.3.1
    hostname: kafka
    # With any setting given, the image drops all its defaults.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_NUM_PARTITIONS: 3
    ports:
      - 127.0.0.1:9092:9092
    healthcheck:
      <<: *patience
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/19092"]

  k3s:
    image: *k3s-image
    hostname: k3s
    # No `init: true`: only as process 1 does k3s set up cgroups v2 for its pods.
    privileged: true
    command:
      - server
      - --tls-san=k3s
      - --disable=traefik,servicelb,metrics-server,local-storage,coredns
      - --resolv-conf=/etc/resolv.conf  # Docker's, which k3s would replace with a public resolver
    tmpfs: [/run, /var/run]
    volumes:
      - k3s-config:/etc/rancher
    ports:
      - 127.0.0.1:6443:6443
    healthcheck:
      <<: *patience
      test: [CMD, kubectl, get, serviceaccount, default]  # Until it exists, pods are refused.

  # Hands jobtide a kubeconfig that names the server as other containers reach it, and applies the manifests.
  setup:
    image: *k3s-image
    depends_on:
      k3s: {condition: service_healthy}
    environment:
      KUBECONFIG: /kubeconfig/config
    volumes:
      - k3s-config:/k3s-config:ro
      - kubeconfig:/kubeconfig
      - ./deploy:/deploy:ro
    entrypoint:
      - sh
      - -ec
      - |
        sed 's|server: .*|server: https://k3s:6443|' /k3s-config/k3s/k3s.yaml > /kubeconfig/config
        chmod 644 /kubeconfig/config
        kubectl apply -f /deploy/manifests/crds.yaml
        # A new CRD takes a moment to be served.
        for _ in 1 2 3 4 5 6 7 8 9 10; do kubectl apply -f /deploy/compose/workload.yaml && exit; sleep 2; done
        exit 1

  jobtide:
    build: {context: ., dockerfile: deploy/Dockerfile}
    depends_on:
      setup: {condition: service_completed_successfully}
      rabbitmq: {condition: service_healthy}
      kafka: {condition: service_healthy}
    command: [run, "--http=:8080", "--dashboard=:8090", --log-format=text]
    environment:
      KUBECONFIG: /kubeconfig/config
    volumes:
      - kubeconfig:/kubeconfig:ro
    read_only: true
    tmpfs: [/tmp]  # The client library writes a kubeconfig's certificates there.
    cap_drop: [ALL]
    stop_grace_period: 20s
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:8090:8090

  publisher:
    build: examples/workers
    init: true
    depends_on:
      setup: {condition: service_completed_successfully}
      rabbitmq: {condition: service_healthy}
      kafka: {condition: service_healthy}
    command:
      - sh
      - -c
      - |
        while true; do
          python publish.py amqp://jobtide:jobtide@rabbitmq/ thumbnails 6; sleep 15
          python publish.py kafka://kafka:19092 reports 3; sleep 15
        done

volumes:
  k3s-config:
  kubeconfig:
