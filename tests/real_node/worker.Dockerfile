# The image that tests/servers/worker.py names. Its context is tests/.
FROM docker.io/library/jobtide:test
ARG RABBITMQ_URL
ENV RABBITMQ_URL=$RABBITMQ_URL
WORKDIR /app
COPY servers/worker.py servers/records.py tests/servers/
COPY real_node/worker_main.py ./
# Under a shell, since a container's first process ignores SIGTERM unless it has a handler.
ENTRYPOINT ["sh", "-c", "trap 'exit 143' TERM; python worker_main.py & wait $!"]
